"""Topos as other CMake projects use it: installed and moved, or as a subfolder."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from support import BUILD, SOURCE, command, setting

INPUTS = Path(__file__).parent / "Inputs"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    command(setting("cmake"), "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved here")


def build(source, folder, *flags):
    compilers = {"CC": setting("cc"), "CXX": setting("cxx")}
    command(setting("cmake"), "-GNinja", "-S", source, "-B", folder, *flags, env=compilers)
    command(setting("cmake"), "--build", folder)


def get_layers(folder, target):
    link = command("ninja", "-C", folder, "-t", "commands", "-s", target)
    return {part.partition(".a")[0] for part in link.split("/libTopos")[1:]}


def test_upstream_rules_bring_no_dialect():
    layers = get_layers(BUILD, "unittests/UpstreamRulesTests")
    assert layers == {"Autodiff", "LinalgRules", "Support", "UpstreamRules", "Vectors"}


def test_the_package_names_neither_the_checkout_nor_its_first_place(prefix):
    files = list(prefix.rglob("*.cmake"))
    assert any(file.name == "ToposConfig.cmake" for file in files)
    for file in files:
        for path in (SOURCE, BUILD, prefix.parent):
            assert f"{path}/" not in file.read_text(), file
    assert (prefix / "include/topos/Autodiff/Interfaces.td").exists()
    assert list(prefix.rglob("ToposPlugin.so"))


def test_no_library_has_a_global_constructor(prefix):
    libraries = list(prefix.rglob("libTopos*.a"))
    assert len(libraries) > 10
    symbols = command(Path(setting("llvm_tools"), "llvm-nm"), "-A", *libraries)
    assert [line for line in symbols.splitlines() if "_GLOBAL__sub_I" in line] == []


def test_embedding_example(prefix, tmp_path):
    source = shutil.copytree(SOURCE / "examples/embed", tmp_path / "embed")
    build(source, tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_UNITY_BUILD=ON")
    module = source / "distance.mlir"

    v = np.array([1.5, -3.0])
    w = v * v + v
    gradient = 2 * w / np.linalg.norm(w) * (2 * v + 1)
    expected = [2 * np.linalg.norm(w), *gradient, gradient @ v]

    lowered = command(tmp_path / "geo-opt", module, "--topos-autodiff", "--geo-to-arith")
    for printed in (
        command(prefix / "bin/topos-run", "-", "--input=2xf32=1.5,-3", input=lowered),
        command(tmp_path / "geo-run", module, "2xf32=1.5,-3"),
    ):
        values = ",".join(line.partition("=")[2] for line in printed.splitlines())
        np.testing.assert_allclose(np.array(values.split(","), float), expected, rtol=1e-6)

    layers = {"Autodiff", "Batching", "Derivatives", "Dialect", "Simplify", "Support", "Vectors"}
    rules = {"DialectRules", "LinalgRules", "UpstreamRules"}
    assert get_layers(tmp_path, "geo-opt") == layers | rules
    assert get_layers(tmp_path, "geo-run") > {"Codegen", "JIT", "Source"}


def test_c_api_under_address_sanitizer(prefix, tmp_path):
    flags = "-DCMAKE_C_FLAGS=-std=c11 -Wall -Werror -g -fsanitize=address"
    build(INPUTS / "c_project", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    # MLIR's own libraries are not instrumented, so they cannot undo what its headers poison.
    options = {"ASAN_OPTIONS": "detect_leaks=1:allow_user_poisoning=0"}
    command(tmp_path / "capi", INPUTS / "model.mlir", env=options)


def test_add_subdirectory(tmp_path):
    build(INPUTS / "parent_project", tmp_path, f"-DMLIR_DIR={setting('mlir_dir')}")
    command(tmp_path / "parent")
    command(setting("cmake"), "--install", tmp_path, "--prefix", tmp_path / "prefix")
    assert not (tmp_path / "prefix").exists()
