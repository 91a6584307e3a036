"""Functions that a module only declares, and that a user's library defines."""

from pathlib import Path

import pytest

from support import ToolError, command, opt, tool

INPUTS = Path(__file__).parent / "Inputs"
MODULE = (INPUTS / "kernels.mlir").read_text()


def build(path, *flags):
    command("cc", "-shared", "-fPIC", "-fno-builtin", *flags, INPUTS / "kernels.c", "-o", path)
    return path


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build(tmp_path_factory.mktemp("kernels") / "libkernels.so", "-O1")


def run(library, entry, inputs, *flags, module=MODULE, **options):
    flags = [f"--entry={entry}", *(f"--input={value}" for value in inputs.split()), *flags]
    return tool("topos-run", "-", f"--shared-libs={library}", *flags, stdin=module, **options)


CALLS = [
    ("scale", "f64=1.5", "f64=3"),
    ("odd_or_even", "i32=6 f32=1 f32=2", "f32=2"),
    ("products", "2xf32=2,3 2xf32=4,5", "2xf32=8,15"),
    ("power_and_gradient", "3xf32=1,-1,2", "f32=514 3xf32=10,10,2305"),
    ("power_and_gradient", "0xf32=", "f32=0 0xf32="),
    ("positive_in_column", "3x2xf32=1,2,3,-4,5,6", "2xf32=2,6 i64=1"),
    ("positive_in_column", "3x2xf32=-1", "0xf32= i64=3"),
    ("count", "index=3", "3xf32=0,1,2"),
    ("update", "4xf32=1,2,3,4 2xf32=10,20", "4xf32=1,24,3,48"),
]


@pytest.mark.parametrize(("entry", "inputs", "results"), CALLS)
def test_both_engines_call_the_library(library, entry, inputs, results):
    output = run(library, entry, inputs, "--check", "--numerics=exact")
    assert output.split() == [*results.split(), "largest_difference:", "0"]


def test_a_native_rule_of_scalars(library):
    module = opt(MODULE, "--topos-autodiff=func=products mode=vjp")
    output = run(library, "products_vjp", "2xf32=2,3 2xf32=4,5 2xf32=1,10", module=module)
    assert output.split() == ["2xf32=8,15", "2xf32=4,50", "2xf32=2,30"]


def test_passes_are_checked_across_a_call(library):
    output = run(library, "power", "2xf32=1,2", "--check-passes")
    assert output.startswith("f32=516\n") and "to topos-group" in output


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
def test_a_result_of_the_wrong_extent_is_an_error(library, engine):
    with pytest.raises(ToolError, match="extent 2"):
        run(library, "count", "index=2", f"--engine={engine}")


def test_cached_code_calls_the_library_that_is_given_now(library, tmp_path):
    env = {"TOPOS_CACHE_DIR": str(tmp_path / "cache"), "TOPOS_CACHE_SIZE": "1m"}
    build(tmp_path / "other.so", "-DFACTOR=5")
    assert run(library, "scale", "f64=1", env=env) == "f64=2\n"
    assert run(f"other.so,{library}", "scale", "f64=1", env=env, cwd=tmp_path) == "f64=5\n"
    assert len(list((tmp_path / "cache").iterdir())) == 1


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(ToolError, match=r"no library defines '_mlir_ciface_cube'; .*--shared-libs"):
        tool("topos-run", "-", "--entry=power", "--input=1xf32=0", stdin=MODULE)
    with pytest.raises(ToolError, match=r"cannot load the library 'absent\.so'"):
        run("absent.so", "scale", "f64=1", cwd=tmp_path)


def test_an_exported_library_leaves_kernels_to_the_linker(tmp_path):
    flags = ["--entry=power_and_gradient", "--input=2xf32", "-o", "power.a", "--header=power.h"]
    tool("topos-compile", "-", *flags, stdin=MODULE, cwd=tmp_path)
    (tmp_path / "main.c").write_text("""
    #include "power.h"
    #include <malloc.h>
    #include <stdio.h>
    int main(void) {
      float x[2] = {1, 2}, y, dx[2];
      size_t used = 0;
      for (int i = 0; i < 200; ++i) {
        used = i == 100 ? mallinfo2().uordblks : used;
        if (power_and_gradient(x, &y, dx, NULL))
          return 1;
      }
      printf("%g %g %g, %zu bytes lost", y, dx[0], dx[1], mallinfo2().uordblks - used);
    }""")
    command("cc", "-fno-builtin", "main.c", "power.a", INPUTS / "kernels.c", "-lm", cwd=tmp_path)
    # What glibc keeps in a thread's cache would count as used.
    env = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
    assert command(tmp_path / "a.out", env=env) == "516 10 2305, 0 bytes lost"
