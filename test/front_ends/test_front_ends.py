"""Differentiates what JAX and PyTorch lower, and compares with their own derivatives.

`make check-front-ends` installs what this needs, and runs it.
"""

from pathlib import Path
from types import ModuleType

import jax_cases
import numpy as np
import pytest
import torch_cases
from cases import Array
from docs.test_docs import check_page

from support import SOURCE, ToolError, command, opt, run

FRONT_ENDS = {"jax": jax_cases, "torch": torch_cases}
NAMES = [f"{front}-{name}" for front, module in FRONT_ENDS.items() for name in module.CASES]


class Subject:
    """A case as linalg, a seed for it, and what its front end computes."""

    def __init__(self, name: str) -> None:
        front, _, self.name = name.partition("-")
        cases: ModuleType = FRONT_ENDS[front]
        case = cases.CASES[self.name]
        script = SOURCE / f"examples/front_ends/{front}_to_linalg.sh"
        self.module = command(script, input=cases.export(case))
        self.arguments = case.arguments
        self.result, pull_back = cases.differentiate(case)
        self.seed = draw_like(self.result)
        self.cotangents = pull_back(self.seed)

    def differentiate(self, mode: str) -> str:
        return opt(self.module, f"--topos-autodiff=func=main mode={mode}")


def draw_like(x: Array) -> Array:
    return np.asarray(np.random.default_rng(x.size).standard_normal(x.shape), x.dtype)


def assert_close(actual: list[Array], expected: list[Array]) -> None:
    for x, y in zip(actual, expected, strict=True):
        assert np.isfinite(y).all() and y.any()
        np.testing.assert_allclose(x, y, rtol=0, atol=2e-5 * np.abs(y).max(), strict=True)


@pytest.fixture(scope="module", params=NAMES)
def subject(request: pytest.FixtureRequest) -> Subject:
    return Subject(request.param)


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
def test_reverse_mode(subject: Subject, engine: str) -> None:
    inputs = [*subject.arguments, subject.seed]
    results = run(subject.differentiate("vjp"), *inputs, entry="main_vjp", engine=engine)
    assert_close(results, [subject.result, *subject.cotangents])


def test_reverse_mode_compiled_for_all_extents(subject: Subject) -> None:
    inputs = [*subject.arguments, subject.seed]
    results = run(subject.differentiate("vjp"), *inputs, entry="main_vjp", dynamic=True)
    assert_close(results, [subject.result, *subject.cotangents])


def test_forward_mode(subject: Subject) -> None:
    if subject.name == "custom_rule_in_a_scan":
        with pytest.raises(ToolError, match="linear"):
            subject.differentiate("jvp")
        return
    tangents = [draw_like(x) for x in subject.cotangents]
    _, tangent = run(subject.differentiate("jvp"), *subject.arguments, *tangents, entry="main_jvp")
    # The seed times the Jacobian times the tangents, multiplied out from either end.
    terms = np.concatenate(
        [(t * c).ravel() for t, c in zip(tangents, subject.cotangents, strict=True)]
    )
    assert abs(np.vdot(subject.seed, tangent) - terms.sum()) <= 2e-5 * np.abs(terms).sum()


def test_iree_reads_the_derivative(subject: Subject) -> None:
    output = command("iree-compile", "-", "--compile-to=input", input=subject.differentiate("vjp"))
    assert "util.func public @main_vjp" in output


def test_the_guide(tmp_path: Path) -> None:
    """Runs the sessions that `make test` leaves out, since they need the front ends."""
    name = "docs/guide/front-ends.md"
    text = (SOURCE / name).read_text()
    assert "```shellsession" in text
    check_page(text.replace("```shellsession", "```console"), name, tmp_path)
