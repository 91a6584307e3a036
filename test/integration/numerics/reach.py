"""Counts the transformations that a program undergoes, from the IR that each pass leaves."""

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from support import opt

PASSES = (
    "convert-topos-to-linalg",
    "topos-normalize",
    "topos-fuse",
    "topos-join-slices",
    "topos-join-sums",
    "topos-choose-layouts",
    "topos-recompute",
    "topos-strip-mine",
    "topos-hoist-updates",
    "topos-merge-nests",
    "topos-sink-sums",
    "topos-block-nests",
    "topos-split-reductions",
    "topos-copy-factors",
    "topos-hoist-packing",
    "topos-schedule",
    "topos-emit-kernels",
)


def list_regions(text: str, opening: str) -> list[str]:
    """The text of each op whose first line matches `opening`."""
    pattern = rf"^(( *)(?! ).*{opening}.*\{{\n(?:.*\n)*?\2\}}.*)"
    return [region for region, _ in re.findall(pattern, text, re.MULTILINE)]


def list_nests(text: str) -> list[str]:
    return list_regions(text, "topos_kernel.nest ")


def list_strides(nest: str, op: str) -> list[list[int]]:
    return [
        json.loads(strides) for strides in re.findall(rf"topos_kernel\.{op} .*?(\[.*?\])", nest)
    ]


def is_contraction(nest: str) -> bool:
    has_product = re.search(r"(%\w+) = arith.mulf.*\n(.*\n)*?.*addf.*\1\b(.*\n)*?.*reduce", nest)
    loads = list_strides(nest, "load")
    return bool(has_product) and sum(0 in strides and strides[-1] != 0 for strides in loads) >= 2


def has_groups_side_by_side(nest: str) -> bool:
    """Whether a contraction stores a loop of both its factors inside a loop of only one."""
    stores, loads = list_strides(nest, "store"), list_strides(nest, "load")
    is_shared = [all(strides) for strides in zip(*loads, strict=True)]
    order = [shared for stride, shared in sorted(zip(stores[0], is_shared, strict=True)) if stride]
    return order != sorted(order)


def list_schedules(nest: str) -> Iterator[str]:
    """What the first line of a scheduled nest says."""
    head = nest.partition("\n")[0]
    if re.search(r"owners (?!1 )", head):
        yield "scatters with several owners"
    if "products" not in head:
        yield from ["chunked maps"] * ("chunks" in head)
        yield from ["transposed stores"] * bool(re.search(r"kernel.store .* transposed", nest))
        yield from ["updates of several rows"] * ("row_loop" in head and "reload" in nest)
        return
    if "column_loop" in head:
        return
    if "topos_kernel.reload" in nest:
        yield "updating contractions"
    columns, depth = map(int, re.findall(r"tile<loop = (\d+).*depth_loops = \[(\d+)", head)[0])
    if sum(bool(load[columns] and load[depth]) for load in list_strides(nest, "load")) > 1:
        yield "depthwise contractions"


def count_nests(after: dict[str, str]) -> dict[str, int]:
    """What the passes on nests did, from the text after each."""
    nests = {name: list_nests(after[name]) for name in PASSES[1:-1]}

    def growth(name: str, mark: str = "") -> int:
        """How many more nests hold `mark` after the pass than before it."""
        before, now = (
            sum(bool(re.search(mark, nest)) for nest in nests[at])
            for at in (PASSES[PASSES.index(name) - 1], name)
        )
        return now - before

    def count_repacked(opening: str) -> int:
        """The loops or launches in which hoisting changed what a nest reads."""
        before, now = (
            [list_strides(region, "load") for region in list_regions(after[name], opening)]
            for name in ("topos-copy-factors", "topos-hoist-packing")
        )
        return sum(a != b for a, b in zip(before, now, strict=True))

    before_layouts, after_layouts = nests["topos-join-sums"], nests["topos-choose-layouts"]
    old_stores, new_stores = (
        Counter(str(list_strides(nest, "store")) for nest in each)
        for each in (before_layouts, after_layouts)
    )
    old_groups, new_groups = (
        sum(map(has_groups_side_by_side, filter(is_contraction, each)))
        for each in (before_layouts, after_layouts)
    )
    old_order, new_order = (
        [list_strides(nest, "load") for nest in nests[name]]
        for name in ("topos-strip-mine", "topos-hoist-updates")
    )
    # A batch seldom has two programs with strips. A shorter last strip has a constant start.
    has_strips = growth("topos-strip-mine", r"load .*\] at ") > 0
    has_remainder = growth("topos-strip-mine", r"load .*\] \+ ") > 0
    continued = r"load (%\w+)\[.*\n(.*\n)*?.*store %\w+, \1\["
    carries = (
        re.findall(r"scf.for .* -> (.*)", after[name])
        for name in ("topos-merge-nests", "topos-sink-sums")
    )
    blocked = list_regions(after["topos-block-nests"], "topos_kernel.launch blocks")
    factors = [
        [strides[-1] for strides in list_strides(nest, "load") if strides[-1] != 0]
        for nest in filter(is_contraction, nests["topos-split-reductions"])
    ]
    epilogue = r"(%\w+) = topos_kernel.reduce.*\n(.*\n)*?.*arith\.(add|sub|max).*\1\b"
    return {
        "fused producers": -growth("topos-fuse"),
        "joined slices": -growth("topos-join-slices"),
        "joined sums": -growth("topos-join-sums", "ordered"),
        "changed layouts": (old_stores - new_stores).total(),
        "interleaved groups": max(new_groups - old_groups, 0),
        "copied operands": growth("topos-choose-layouts"),
        "recomputed products": growth("topos-recompute", "ordered"),
        "strips of equal size": has_strips and not has_remainder,
        "strips with a remainder": has_remainder,
        "sums carried across strips": growth("topos-strip-mine", continued),
        "strips that skip tiles": growth("topos-strip-mine", "topos_kernel.range") > 0,
        "hoisted updates": old_order != new_order,
        "merged nests": -growth("topos-merge-nests"),
        "merged epilogues": growth("topos-merge-nests", epilogue),
        "sums sunk out of loops": sum(a != b for a, b in zip(*carries, strict=True)),
        "blocked groups": len(blocked),
        "blocked groups with scratch": sum("tensor.empty" in group for group in blocked),
        "blocked chains of contractions": sum(
            sum(map(is_contraction, list_nests(group))) > 1 for group in blocked
        ),
        "blocked windows": sum(bool(re.search(r"ordered [2-9]", group)) for group in blocked),
        "sums over blocks": growth("topos-block-nests"),
        "packing hoisted from loops": count_repacked("scf.for "),
        "packing hoisted from blocks": count_repacked("topos_kernel.launch blocks"),
        "transposed left operands": growth("topos-copy-factors"),
        "split reductions": growth("topos-split-reductions", "topos_kernel.reduce"),
        "split reductions with a remainder": growth("topos-split-reductions", r"store .*\] \+ "),
        "contractions with no factor along the depth": sum(min(f) > 16 for f in factors),
        "contractions on a large power-of-two stride": sum(
            any(stride % 512 == 0 for stride in f) and min(f) > 1 for f in factors
        ),
    }


def list_traits(kernel: str, is_contraction: bool) -> Iterator[str]:
    """What an emitted kernel does. It sees its scratch through values named `%view`."""
    definitions = dict(re.findall(r"(%\w+) = (.*)", kernel))
    stored = re.findall(r"store (%\w+), %view", kernel)
    transposes = any("vector.shuffle" in definitions.get(value, "") for value in stored)
    if "vector.masked" in kernel:
        yield "masked remainders"
    if not is_contraction:
        yield from ["transposed maps"] * transposes
        return
    for initial, body in re.findall(
        r"iter_args\(%\w+ = (%\w+)(.*?)affine.yield", kernel, re.DOTALL
    ):
        if re.search(r"load %view.*vector<", body):
            yield "packed panels"
            yield from ["transposed packing"] * transposes
        if "memref.load %view" in body:
            yield "packed left operands"
        if "load %view" in definitions.get(initial, ""):
            yield "chunks of depth"


def count_kernels(module: str) -> Counter[str]:
    calls = re.findall(r'topos_kernel.call (\S+) tasks (\d+).*description = "(\w+)', module)
    kinds = {name: (kind, int(tasks)) for name, tasks, kind in calls}
    counts: Counter[str] = Counter()
    for kernel in list_regions(module, "func.func private @kernel"):
        kind, tasks = kinds[re.findall(r"@kernel[\w.]+", kernel)[0]]
        counts.update(set(list_traits(kernel, kind == "contraction")))
        if tasks > 1 and kind.isalpha():
            counts[f"{kind}s in several tasks"] += 1
    return counts


def count_hoisted_slices(module: str) -> int:
    """The ops that a slice passed: each gives a smaller tensor after the pass."""
    before, after = (
        Counter(re.findall(r"= topos\.(?!narrow|reshape)(\w+) .* (\S+)\n", opt(module, *flags)))
        for flags in ([], ["--topos-hoist-slices"])
    )
    return (after - before).total()


def count_transformations(module: str, numerics: str, cpu: str) -> Counter[str]:
    with tempfile.TemporaryDirectory() as folder:
        opt(
            module,
            f"--topos-to-affine=numerics={numerics} cpu={cpu} target=x86_64-linux-gnu",
            f"--mlir-print-ir-after={','.join(PASSES)}",
            f"--mlir-print-ir-tree-dir={folder}",
        )
        after = {name: next(Path(folder).rglob(f"*_{name}.mlir")).read_text() for name in PASSES}
    counts = count_kernels(after["topos-emit-kernels"])
    counts.update(count_nests(after))
    for nest in list_nests(after["topos-schedule"]):
        counts.update(list_schedules(nest))
    # Only a sparse update notes the number of the last row that has each index.
    numbering = r"(%\w+) = arith.index_cast .* index to .*\n.*tensor.insert \1 "
    counts["sparse updates"] = len(re.findall(numbering, after["convert-topos-to-linalg"]))
    counts["hoisted slices"] = count_hoisted_slices(module)
    return counts
