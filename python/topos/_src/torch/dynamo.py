"""A graph as Dynamo hands it over: what may differ between its calls, and how it is captured."""

import operator
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, fx
from torch.utils._pytree import tree_leaves

from topos._src.torch.capture import Captured, capture
from topos._src.torch.flow import Flow
from topos._src.torch.replay import Replay


def _is_fixed(node: fx.Node) -> bool:
    """Whether Dynamo's guards fix an input's shape and strides."""
    example = node.meta.get("example_value")
    if not isinstance(example, Tensor) or "grapharg" not in node.meta:
        return False
    return example.layout != torch.strided or all(
        type(number) is int for number in (*example.shape, *example.stride())
    )


def _is_float(node: fx.Node) -> bool:
    """Dynamo passes a Python float that may change as a tensor, of which it takes the `item`."""
    is_wrapped = getattr(node.meta.get("grapharg"), "pass_arg_as_tensor", False)
    return is_wrapped and all(
        user.target == "item" or isinstance(user.target, torch._ops.HigherOrderOperator)
        for user in node.users
    )


@dataclass(frozen=True)
class _Known:
    """Stands for such a tensor, if its float is compiled in."""

    value: float

    def item(self) -> float:
        return self.value


def _describe(value: Any) -> Hashable:
    return (
        (value.shape, value.stride(), value.requires_grad) if isinstance(value, Tensor) else value
    )


class DynamoGraph:
    """Its inputs are the module's arguments, and then the tensors that the module holds."""

    def __init__(self, module: fx.GraphModule, compile_region: Callable[..., Any]) -> None:
        self._module, self._compile_region = module, compile_region
        arguments = module.graph.find_nodes(op="placeholder")
        self._argument_count = len(arguments)
        self._varying = [at for at, node in enumerate(arguments) if not _is_fixed(node)]
        # The positions of the Python floats.
        self.floats = [at for at, node in enumerate(arguments) if _is_float(node)]

        attributes = module.graph.find_nodes(op="get_attr")
        held = {node: operator.attrgetter(node.target)(module) for node in attributes}
        self._held = {node: value for node, value in held.items() if isinstance(value, Tensor)}
        examples = tree_leaves([node.meta.get("example_value") for node in module.graph.nodes])
        self._differentiates = any(getattr(example, "grad_fn", None) for example in examples)

    def list_inputs(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        return (*arguments, *self._held.values())

    def run_eagerly(self, inputs: Sequence[Any]) -> Any:
        return self._module(*inputs[: self._argument_count])

    def find_signature(self, inputs: Sequence[Any], known_floats: Collection[int]) -> Hashable:
        """All that a capture depends on, and that may differ from call to call."""
        return (
            torch.is_grad_enabled(),
            torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
            *(_describe(inputs[at]) for at in self._varying),
            *((at, inputs[at].item().hex()) for at in known_floats),
        )

    def capture(
        self, inputs: Sequence[Any], known_floats: Collection[int]
    ) -> tuple[Captured, list[int]]:
        """The captured graph, and the positions of the inputs that it takes."""
        positions = [
            at for at, x in enumerate(inputs) if isinstance(x, Tensor) and at not in known_floats
        ]
        numbers = {at: _Known(inputs[at].item()) for at in known_floats}

        def replay(tensors: list[Tensor], flow: Flow) -> Any:
            given = numbers | dict(zip(positions, tensors, strict=True))
            values = [given.get(at, x) for at, x in enumerate(inputs)]
            held = dict(zip(self._held, values[self._argument_count :], strict=True))
            interpreter = Replay(self._module, flow, self._compile_region)
            with fx.traceback.preserve_node_meta():
                return interpreter.run(*values[: self._argument_count], initial_env=held)

        return capture(replay, [inputs[at] for at in positions], self._differentiates), positions
