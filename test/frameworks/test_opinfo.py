"""PyTorch's own samples of each op, beside eager mode: values, gradients and who ran them."""

import copy
import functools
import itertools
import re

import pytest
import torch
from torch.testing._internal import common_methods_invocations as samples_of_ops
from torch.utils._pytree import tree_leaves, tree_map_only

from topos._src.torch.backend import compile_graph
from topos._src.torch.rules import find_rule

# Their results are whatever the memory held, have no gradient, or are no plain tensors of the CPU.
UNDEFINED = re.compile(r"(new_)?empty.*|resize(_as)?_|linalg.eig|jiterator.*|sparse.*|to(_sparse)?")
TYPES = (torch.float64, torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.bool)
TOLERANCES = {torch.float32: 1e-4, torch.float16: 2e-3, torch.bfloat16: 2e-2}
# In float64 too, PyTorch takes this slope from a float32.
IN_FLOAT32 = {"nn.functional.hardsigmoid"}
# For these reasons, the guide says, even an op that Topos claims runs in PyTorch.
LIMITS = re.compile(
    "complex|depends on the data|is no tensor|outside of its operand|its gradient is sparse|"
    "integers|searches several lines|sorter|cannot be captured"
)
SAMPLES_PER_GRAPH = 16


def is_claimed(name):
    if not name.startswith("aten."):
        return False
    _, packet, overload = name.split(".")
    op = getattr(getattr(torch.ops.aten, packet), overload)
    return torch.Tag.core in op.tags or find_rule(op) is not None


def copy_tensors(tree):
    """Keeps their strides, and what lies around them in their storage."""
    return tree_map_only(
        torch.Tensor, lambda x: copy.deepcopy(x.detach()).requires_grad_(x.requires_grad), tree
    )


def draw_samples(info, dtype, most):
    torch.manual_seed(0)
    varies = dtype == torch.float64 and dtype in info.supported_backward_dtypes("cpu")
    samples = list(
        info.sample_inputs("cpu", dtype, requires_grad=varies and info.supports_autograd)
    )
    # Evenly spaced ones would all have the same option, where the samples are a product.
    chosen = sorted(torch.randperm(len(samples)).tolist()[: most or None])
    return [
        copy_tensors((samples[at].input, samples[at].args, samples[at].kwargs)) for at in chosen
    ]


def list_tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def to_module(function, samples):
    """The graph that Dynamo would make of calls of `function`, were it to look into none."""

    def call_all(*tensors):
        rest = iter(tensors)
        given = tree_map_only(torch.Tensor, lambda _: next(rest), samples)
        return list_tensors([function(first, *args, **kwargs) for first, args, kwargs in given])

    graph = torch.fx.Graph()
    inputs = [graph.placeholder(f"x{at}") for at in range(len(list_tensors(samples)))]
    graph.output(graph.call_function(call_all, tuple(inputs)))
    return torch.fx.GraphModule({}, graph)


def evaluate(run, tensors):
    """The results, and the gradients for seeds that depend on their shapes alone."""
    inputs = copy_tensors(tensors)
    torch.manual_seed(1)
    values = run(*inputs)
    outputs = [y for y in values if y.requires_grad]
    if not outputs:
        return values, []
    seeds = [torch.randn(y.shape, dtype=y.dtype) for y in outputs]
    sources = [x for x in inputs if x.requires_grad]
    return values, torch.autograd.grad(outputs, sources, seeds, materialize_grads=True)


def assert_close(found, wanted, tolerance):
    if not (wanted.is_floating_point() or wanted.is_complex()):
        tolerance = 0
    sizes = wanted.detach().to_dense().to(torch.cdouble).abs().nan_to_num(0, 0).flatten().tolist()
    atol = tolerance * max([1, *sizes])
    torch.testing.assert_close(found, wanted, rtol=tolerance, atol=atol, equal_nan=True)


def take_top_values(x, *args, **kwargs):
    """Which of equal entries PyTorch takes is not defined. Those of float64 all differ."""
    return torch.topk(x, *args, **kwargs)[: 1 + (x.dtype == torch.float64)]


def sort_stably(op, x, dim=-1, descending=False, stable=False):
    """Nor is the order of equal entries, unless it is asked for."""
    return op(x, dim=dim, descending=descending, stable=stable or x.dtype != torch.float64)


def compare(info, samples):
    function = take_top_values if info.name == "topk" else info.op
    if info.name in ("sort", "argsort"):
        function = functools.partial(sort_stably, info.op)
    module, tensors = to_module(function, samples), list_tensors(samples)
    wanted, slopes = evaluate(module, tensors)
    module.graph.output_node().args[0].meta["example_value"] = wanted
    found, found_slopes = evaluate(compile_graph(module, tensors), tensors)

    types = {x.dtype for x in (*tensors, *wanted)} | {info.name in IN_FLOAT32 and torch.float32}
    tolerance = max(TOLERANCES.get(dtype, 1e-9) for dtype in types)
    for at, (ours, theirs) in enumerate(zip(found, wanted, strict=True)):
        assert ours.requires_grad == theirs.requires_grad
        try:
            assert_close(ours, theirs, tolerance)
        except AssertionError:
            if theirs.dtype != torch.bfloat16 or ours.dtype != theirs.dtype:
                raise
            # PyTorch may round each step to 16 bits, where Topos rounds once.
            wide = [x.double() if x.dtype == theirs.dtype else x for x in tensors]
            assert_close(ours.double(), evaluate(module, wide)[0][at].double(), tolerance)
    for ours, theirs in zip(found_slopes, slopes, strict=True):
        ours, theirs = ours.to_dense(), theirs.to_dense()
        # Where PyTorch multiplies 0 by an infinity, Topos gives 0.
        assert_close(ours.where(~theirs.isnan(), theirs), theirs, tolerance)


def list_cases():
    for info, dtype in itertools.product(samples_of_ops.op_db, TYPES):
        if dtype in info.supported_dtypes("cpu") and not UNDEFINED.fullmatch(info.name):
            name = ".".join(filter(None, (info.name, info.variant_test_name)))
            yield pytest.param(info, dtype, id=f"{name}-{str(dtype).removeprefix('torch.')}")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("info", "dtype"), list(list_cases()))
def test_samples_agree_with_eager_mode(info, dtype, caplog, monkeypatch, request):
    # The samples' own seeding would be no part of the graph.
    monkeypatch.setattr(samples_of_ops, "wrapper_set_seed", lambda op, *x, **y: op(*x, **y))
    samples = draw_samples(info, dtype, request.config.getoption("samples"))
    for first in range(0, len(samples), SAMPLES_PER_GRAPH):
        compare(info, samples[first : first + SAMPLES_PER_GRAPH])

    lines = [record.getMessage() for record in caplog.records if record.name == "topos"]
    assert [x for x in lines if is_claimed(x.split()[1]) and not LIMITS.search(x)] == []
