# ruff: noqa: F821  (lit provides `config`)
import os

import lit.formats

config.name = "Topos"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_source_root = os.path.join(config.topos_source_dir, "test", "lit")
config.test_exec_root = os.path.join(config.topos_binary_dir, "test", "lit")

# The other build types define NDEBUG, which leaves out the debug log.
if config.build_type in ("", "Debug"):
    config.available_features.add("asserts")

config.environment["TOPOS_CACHE_SIZE"] = "0"
config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(config.topos_binary_dir, "bin"),
        config.llvm_tools_dir,
        config.environment["PATH"],
    ]
)
plugin = os.path.join(config.topos_binary_dir, "lib", "ToposPlugin.so")
# The clone's path may have spaces in it.
config.substitutions.append(("%plugin", f'"{plugin}"'))
config.substitutions += [(rf"{path}\b", f'"{path}"') for path in ("%s", "%S", "%t")]
config.substitutions.append(("%llvm_libs", config.llvm_library_dir))
