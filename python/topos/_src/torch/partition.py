"""Replaces each run of nodes that Topos can record with one call of compiled code.

The rest stays with PyTorch, whose autograd joins the parts. That includes the views among the
outputs, so that those alias what they would in eager mode.
"""

import operator
import re
from collections.abc import Collection, Iterable, Sequence

import torch
from torch import Tensor, fx

from topos._src.core.tracer import Tracer
from topos._src.torch.autograd import Computation
from topos._src.torch.programs import Compiler
from topos._src.torch.tensors import Meta
from topos._src.torch.translate import is_number, translate_nodes

aten = torch.ops.aten

# Of their first operand.
_TAKES_ONLY_SHAPE = re.compile(r"aten::(\w+_like|new_\w+)(\..*)?")


def is_view(node: fx.Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return isinstance(node.target, torch._ops.OpOverload) and bool(node.target.is_view)


def _is_detached(node: fx.Node) -> bool:
    """Functionalization turns `x.copy_(x.detach())` into the second form."""
    if node.target is aten.copy.default and node.args[1].args[:1] == node.args[:1]:
        node = node.args[1]
    return node.target is aten.detach.default


def _list_differentiated(node: fx.Node) -> list[fx.Node]:
    """The operands to which `node` passes a gradient on."""
    value = node.meta.get("val")
    is_exact = isinstance(value, Tensor) and not (value.is_floating_point() or value.is_complex())
    if is_exact or is_number(node) or _is_detached(node):
        return []
    is_op = isinstance(node.target, torch._ops.OpOverload)
    if is_op and _TAKES_ONLY_SHAPE.fullmatch(node.target.name()):
        return [operand for operand in node.args[1:] if isinstance(operand, fx.Node)]
    return list(node.all_input_nodes)


def find_active(graph: fx.Graph, sources: Iterable[fx.Node]) -> set[fx.Node]:
    """The nodes through which a gradient can flow from an output to one of `sources`."""
    varied = set(sources)
    for node in graph.nodes:
        if not varied.isdisjoint(_list_differentiated(node)):
            varied.add(node)
    active = varied & {graph.output_node()}
    for node in reversed(graph.nodes):
        if node in active:
            active.update(varied.intersection(_list_differentiated(node)))
    return active


class _Partitioner:
    def __init__(self, graph: fx.Graph, eager: Collection[fx.Node], active: set[fx.Node]) -> None:
        self._graph, self._active = graph, active
        output = graph.output_node()
        # The caller may ask for the gradient of an output that later ops use, or hook it. So those
        # ops must be another node of autograd.
        self._exposed = {
            node
            for node in output.all_input_nodes
            if node in active and any(user in active and user is not output for user in node.users)
        }
        self._eager = {*eager, *filter(is_view, self._exposed), output}
        self._eager |= {node for node in graph.nodes if node.op in ("placeholder", "get_attr")}
        # Views and numbers cost nothing, so each side that needs one makes its own.
        self._free = {
            x for x in graph.nodes if x not in self._eager and (is_view(x) or is_number(x))
        }
        self._copies: dict[tuple[fx.Node, int | None], fx.Node] = {}
        self._segment: dict[fx.Node, None] = {}
        self._cuts = 0
        # What runs, in order: nodes of PyTorch, and lists of ours.
        self.steps: list[fx.Node | list[fx.Node]] = []

    def _find_roots(self, node: fx.Node) -> set[fx.Node]:
        operands = node.all_input_nodes
        return set().union(*(self._find_roots(x) if x in self._free else {x} for x in operands))

    def _cut(self) -> None:
        if self._segment:
            self.steps.append(list(self._segment))
            self._segment, self._cuts = {}, self._cuts + 1

    def _place(self, node: fx.Node, is_eager: bool) -> None:
        for operand in node.all_input_nodes:
            if operand not in self._free:
                continue
            key = (operand, None if is_eager else self._cuts)
            if key not in self._copies:
                with self._graph.inserting_before(node):
                    self._copies[key] = copy = self._graph.node_copy(operand)
                if operand in self._active:
                    self._active.add(copy)
                self._place(copy, is_eager)
            node.replace_input_with(operand, self._copies[key])
        if is_eager:
            self.steps.append(node)
        else:
            self._segment[node] = None

    def run(self) -> None:
        for node in list(self._graph.nodes):
            if node in self._free:
                continue
            is_eager, pending = node in self._eager, self._find_roots(node) & self._segment.keys()
            waits = pending if is_eager else node in self._active and pending & self._exposed
            if waits or node.op == "output" or "writes" in node.meta:
                self._cut()
            self._place(node, is_eager)
        for node in reversed(self._graph.nodes):
            if node in self._free:
                self._graph.erase_node(node)


def _outline(
    nodes: list[fx.Node], active: set[fx.Node], compiler: Compiler
) -> tuple[Computation, list[fx.Node], list[fx.Node]]:
    """The computation of `nodes`, and the nodes that are its inputs and its outputs."""
    inside = set(nodes)
    inputs = list({x: None for node in nodes for x in node.all_input_nodes if x not in inside})
    outputs = [node for node in nodes if not inside.issuperset(node.users)]
    reach = {node: frozenset([at] if node in active else []) for at, node in enumerate(inputs)}
    for node in nodes:
        operands = _list_differentiated(node) if node in active else []
        reach[node] = frozenset().union(*(reach[operand] for operand in operands))

    def record(tracers: list[Tracer]) -> list[Tracer]:
        values = dict(zip(inputs, tracers, strict=True))
        translate_nodes(nodes, values)
        return [values[node] for node in outputs]

    def evaluate(tensors: Sequence[Tensor]) -> list[Tensor]:
        values = dict(zip(inputs, tensors, strict=True))
        for node in nodes:
            args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
            values[node] = node.target(*args, **kwargs)
        return [values[node] for node in outputs]

    computation = Computation(
        compiler,
        record,
        evaluate,
        [Meta.of(node.meta["val"]).without_gaps(may_repeat=True) for node in inputs],
        [Meta.of(node.meta["val"]).without_gaps() for node in outputs],
        [reach[y] if (y.users.keys() - inside) & active else frozenset() for y in outputs],
    )
    return computation, inputs, outputs


def partition(
    module: fx.GraphModule, eager: Collection[fx.Node], active: set[fx.Node], compiler: Compiler
) -> fx.GraphModule:
    """A module that does what `module` does, in which only `eager` and views run in PyTorch."""
    partitioner = _Partitioner(module.graph, eager, active)
    partitioner.run()
    graph = fx.Graph()
    made: dict[fx.Node, fx.Node] = {}
    for step in partitioner.steps:
        if isinstance(step, fx.Node):
            made[step] = graph.node_copy(step, made.__getitem__)
            continue
        computation, inputs, outputs = _outline(step, active, compiler)
        call = graph.call_function(computation.run, tuple(made[node] for node in inputs))
        for position, node in enumerate(outputs):
            made[node] = graph.call_function(operator.getitem, (call, position))
    return fx.GraphModule(module, graph)
