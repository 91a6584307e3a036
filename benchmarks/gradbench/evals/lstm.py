"""The loss of an LSTM with diagonal weights, which predicts the bits of each next character."""

import numpy as np

from gradbench.engines import Array, Engine, Tree
from gradbench.task import Json, Task, floats, to_lists

FUNCTIONS = ("objective", "jacobian")


def run_layer(e: Engine, inputs: Array, weight: Array, bias: Array, state: Tree) -> Array:
    """The hidden state after each input. A weight and a bias have a row for each gate."""
    xp = e.xp

    def step(state: Tree, gates: Tree) -> Tree:
        (hidden, cell), (forget, output) = state, gates
        admitted = e.sigmoid(hidden * weight[1] + bias[1])
        cell = cell * forget + admitted * xp.tanh(hidden * weight[3] + bias[3])
        hidden = output * xp.tanh(cell)
        return (hidden, cell), hidden

    # These two gates do not read the state, so they need not wait for the loop.
    gates = tuple(e.sigmoid(inputs * weight[gate] + bias[gate]) for gate in (0, 2))
    return e.scan_small_steps(step, state, gates)[1]


def prepare(e: Engine, function: str, given: Json) -> Task:
    xp = e.xp

    def objective(parameters: Tree, state: Array, sequence: Array) -> Array:
        main, (in_weight, out_weight, out_bias) = parameters
        hidden = sequence[:-1] * in_weight
        for row in range(0, len(state), 2):
            weight, bias = main[row].reshape(4, -1), main[row + 1].reshape(4, -1)
            hidden = run_layer(e, hidden, weight, bias, (state[row], state[row + 1]))
        scores = hidden * out_weight + out_bias
        # The 2 is part of the eval's definition.
        normalizer = xp.log(xp.exp(scores).sum(1) + 2)
        return -(sequence[1:] * (scores - normalizer[:, None])).mean()

    def encode(gradients: Tree) -> Json:
        return to_lists(np.concatenate([np.ravel(gradient) for gradient in gradients]))

    parameters = (floats(given["main_params"]), floats(given["extra_params"]))
    arguments = (parameters, floats(given["state"]), floats(given["sequence"]))
    if function == "objective":
        return Task(objective, arguments)
    return Task(e.grad(objective), arguments, encode)


def draw(rng: np.random.Generator, layers: int, characters: int, bits: int = 14) -> Json:
    return {
        "main_params": rng.random((2 * layers, 4 * bits)).tolist(),
        "extra_params": rng.random((3, bits)).tolist(),
        "state": rng.random((2 * layers, bits)).tolist(),
        "sequence": rng.integers(2, size=(characters, bits)).tolist(),
    }
