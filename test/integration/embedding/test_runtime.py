"""The runtime's unit tests again, built with sanitizers."""

import pytest

from support import SOURCE, command, setting


@pytest.mark.parametrize("sanitizer", ["thread", "address,undefined"])
def test_runtime_under_sanitizer(sanitizer, tmp_path):
    flags = [f"-fsanitize={sanitizer}", "-fno-sanitize-recover=all"]
    flags += [f"-I{SOURCE}/include", f"-I{SOURCE}/lib"]
    sources = (SOURCE / "lib/Runtime").glob("*.c")
    command(setting("cc"), *flags, "-O1", "-g", "-D_GNU_SOURCE", "-c", *sources, cwd=tmp_path)
    tests = [SOURCE / "test/unit/Runtime/RuntimeTest.cpp", "-lgtest", "-lgtest_main"]
    command(setting("cxx"), *flags, *tests, *tmp_path.glob("*.o"), cwd=tmp_path)

    # ThreadSanitizer does not let a forked child start threads.
    chosen = "-Fork.*" if sanitizer == "thread" else "*"
    options = dict.fromkeys(["ASAN_OPTIONS", "TSAN_OPTIONS"], "allocator_may_return_null=1")
    printed = command(tmp_path / "a.out", f"--gtest_filter={chosen}", env=options)
    assert "[       OK ] Pool.ServesSeveralCallersAtOnce" in printed
