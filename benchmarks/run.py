"""Times Topos beside JAX, PyTorch and torch.compile, and prints Markdown tables."""

import argparse
import statistics
import sys
from collections.abc import Sequence

import single
from cases import GROUPS, Case
from measure import Comparison, measure

Row = dict[str, str]


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}" if seconds < 1 else f"{seconds * 1e3:.0f}"


def describe(group: str, name: str, case: Case, comparison: Comparison) -> tuple[Row, float]:
    """Returns a table's row, and how many times as fast as its fastest peer Topos is."""
    results = comparison.engines
    ours = results["topos"]
    peers = {engine: results[engine] for engine in case.peers if engine in results}
    fastest = min(peers, key=lambda engine: peers[engine].median)
    ratio = peers[fastest].median / ours.median
    row = {group: name, "Topos ms": milliseconds(ours.median)}
    if group == "other":
        row |= {"Peer": fastest, "Peer ms": milliseconds(peers[fastest].median)}
    else:
        row |= {f"{engine} ms": milliseconds(result.median) for engine, result in peers.items()}
    row["Speed-up"] = f"{ratio:.2f}×"
    if flops := case.count_flops():
        row["Share of peak"] = f"{flops / ours.median / comparison.peak:.0%}"
    if group not in ("matmul", "other"):
        rival, label = ("torch.compile", "Inductor") if group == "PyTorch" else ("jax", "JAX")
        if rival in results and not case.is_cold:
            row[f"First call s ({label})"] = (
                f"{ours.first_call:.2f} ({results[rival].first_call:.2f})"
            )
        leanest = min(result.peak_bytes for result in peers.values())
        row["Memory MB (leanest)"] = f"{ours.peak_bytes >> 20} ({leanest >> 20})"
    for engine in case.extras:
        row[f"Over {engine.removeprefix('topos/')}"] = (
            f"{results[engine].median / ours.median:.2f}×"
        )
    return row, ratio


def print_table(rows: Sequence[Row]) -> None:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([row.get(c, "") for c in columns] for row in rows)]
    for line in lines:
        print(f"| {' | '.join(line)} |")


def main() -> None:
    names = [*GROUPS, *(name for cases in GROUPS.values() for name in cases)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"groups or cases to run: {'; '.join(names)}")
    parser.add_argument(
        "--skip",
        action="append",
        default=[],
        choices=["torch", "torch.compile"],
        help="a peer to leave out",
    )
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=float, default=0.2, help="of each engine's round")
    options = parser.parse_args()
    if unknown := set(options.only) - set(names):
        parser.error(f"no group or case is called {', '.join(sorted(unknown))}")

    for group, cases in GROUPS.items():
        described = []
        for name, case in cases.items():
            if options.only and not {group, name} & set(options.only):
                continue
            engines = [e for e in ("topos", *case.peers, *case.extras) if e not in options.skip]
            comparison = measure(group, name, engines, options.rounds, options.seconds)
            described.append(describe(group, name, case, comparison))
            # A table takes minutes, and one failed case would lose all of it.
            print(*described[-1][0].values(), sep=" | ", file=sys.stderr, flush=True)
        if not described:
            continue
        rows, ratios = zip(*described, strict=True)
        print()
        print_table(rows)
        if group != "other":
            print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.2f}×", flush=True)
        if group == "matmul" and "AVX2" in single.measure_peaks():
            print(f"\n{single.report_avx2(options.rounds)}")

    if not options.only or "other" in options.only:
        print(f"\n{single.report_exported()}")


if __name__ == "__main__":
    main()
