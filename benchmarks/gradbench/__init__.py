"""A tool for GradBench, and a report of what each derivative costs beside JAX and PyTorch."""
