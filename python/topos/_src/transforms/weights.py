"""Which of a function's arguments a checkpoint holds."""

from typing import Any, NamedTuple

from topos._src.core import trees
from topos._src.core.trees import Tree
from topos._src.transforms.module import module_mask

# The types of optimizers' states. They belong to a later layer, which lists them here.
state_types: set[type] = set()


class Weights(NamedTuple):
    """The names of a function's leaves, by their positions, and the values of the modules'."""

    parameters: dict[int, str]
    buffers: dict[int, str]
    state: dict[int, str]
    # None for a leaf that is in no module.
    values: list[Any]


def _is_state(node: object) -> bool:
    return type(node) in state_types


def find_weights(tree: Tree, leaves: list[Any], names: list[str]) -> Weights:
    """`leaves` and `names` are those of `tree`, the function's arguments."""
    mask = module_mask(tree)
    parts = trees.flatten(tree, _is_state)[0]
    in_state = [_is_state(part) for part in parts for _ in trees.leaves(part)]
    weights = Weights({}, {}, {}, [None] * len(leaves))
    for position, (is_parameter, name) in enumerate(zip(mask, names, strict=True)):
        if is_parameter is not None:
            (weights.parameters if is_parameter else weights.buffers)[position] = name
            weights.values[position] = leaves[position]
        elif in_state[position]:
            weights.state[position] = name
    # A model that is a plain tree is not loaded, and to load only its state would hide that.
    return weights if weights.parameters else weights._replace(state={})
