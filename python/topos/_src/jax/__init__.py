"""The front end for JAX: `topos.jax.jit`."""
