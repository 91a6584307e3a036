"""Functions with inputs, their derivatives, and ways to run many of them at once."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import support


def is_float(mlir_type):
    return re.search(r"f(16|32|64)>?$", mlir_type) is not None


def element_of(mlir_type):
    return re.search(r"(index|b?f\d+|i\d+)>?$", mlir_type)[1]


def dtype_of(mlir_type):
    return support.DTYPES[element_of(mlir_type).replace("index", "i64")]


def extents_of(mlir_type):
    return re.findall(r"(\d+|\?)x", mlir_type)


def names(prefix, count):
    return [f"%{prefix}{position}" for position in range(count)]


def signature(arguments, results):
    return f"({', '.join(arguments)}) -> ({', '.join(results)})"


@dataclass
class Function:
    """A function called `name`. `text` defines it, or what it adds to its `parent`."""

    name: str
    text: str
    arguments: list
    results: list
    parent: "Function | None" = None

    @staticmethod
    def parse(name, text):
        """The function `@f` of `text`, with every symbol renamed apart."""
        arguments, results = re.search(r"@f\((.*?)\)\s*->\s*(.*?)\s*\{", text, re.S).groups()
        text = re.sub(r"@(\w+)", lambda m: f"@{name}" + ("" if m[1] == "f" else f".{m[1]}"), text)
        return Function(
            name,
            text.replace("func.func @", "func.func private @"),
            re.findall(r":\s*([^\s,]+)", arguments),
            re.findall(r"[^\s,()]+", results),
        )

    @property
    def floats(self):
        return [at for at, kind in enumerate(self.arguments) if is_float(kind)]

    def derivative(self, mode, wrt=None):
        """Takes the arguments and then seeds or tangents, and returns only derivatives."""
        wrt = self.floats if wrt is None else wrt
        varied = [self.arguments[at] for at in wrt]
        outputs = [kind for kind in self.results if is_float(kind)]
        given, found = (outputs, varied) if mode == "vjp" else (varied, outputs)
        name = f"{self.name}.{mode}{'_'.join(map(str, wrt))}"
        own, extra = names("a", len(self.arguments)), names("d", len(given))
        arguments = self.arguments + given
        parameters = [
            f"{value}: {kind}" for value, kind in zip(own + extra, arguments, strict=True)
        ]
        results = names("r", len(self.results) + len(found))
        keyword = "seeds" if mode == "vjp" else "tangents"
        text = f"""
            func.func private @{name}{signature(parameters, found)} {{
              {", ".join(results)} = topos.{mode} @{self.name}({", ".join(own)}) wrt {wrt}
                  {keyword}({", ".join(extra)}) : {signature(arguments, self.results + found)}
              return {", ".join(results[len(self.results) :])} : {", ".join(found)}
            }}"""
        return Function(name, text, arguments, found, self)


def definitions(functions):
    texts = {}
    for function in functions:
        while function:
            texts[function.name] = function.text
            function = function.parent
    return "\n".join(texts.values())


def constant(name, mlir_type, value):
    """Ops that define `name` as `value`, to the bit."""
    array = np.asarray(value, dtype_of(mlir_type))
    static = f"tensor<{''.join(f'{n}x' for n in array.shape)}{element_of(mlir_type)}>"
    data = str(array.tolist()).lower() if array.dtype == bool else f'"0x{array.tobytes().hex()}"'
    use = (
        f"tensor.cast {name}.0 : {static} to {mlir_type}"
        if mlir_type.startswith("tensor")
        else f"tensor.extract {name}.0[] : {static}"
    )
    return f"{name}.0 = arith.constant dense<{data}> : {static}\n{name} = {use}\n"


def call(index, function, operands):
    results = names(f"y{index}.", len(function.results))
    text = f"{', '.join(results)} = func.call @{function.name}({', '.join(operands)})"
    return results, f"{text} : {signature(function.arguments, function.results)}\n"


def regroup(calls, values):
    values = iter(values)
    return [[next(values) for _ in function.results] for function, _ in calls]


def run_with_topos(calls, **options):
    """The results of each (function, inputs) in `calls`, from one `topos-run`.

    The derivatives are made first, so that they see the dynamic extents.
    """
    parameters, inputs, returned, types, body = [], [], [], [], ""
    for index, (function, values) in enumerate(calls):
        operands = names(f"x{index}.", len(values))
        for operand, kind, value in zip(operands, function.arguments, values, strict=True):
            parameters.append(f"{operand}: {kind}")
            inputs.append(np.asarray(value, dtype_of(kind)))
        results, text = call(index, function, operands)
        returned += results
        types += function.results
        body += text
    module = f"""{definitions(function for function, _ in calls)}
        func.func @main{signature(parameters, types)} {{
          {body}
          return {", ".join(returned)} : {", ".join(types)}
        }}"""
    expanded = support.opt(module, "--topos-autodiff", "--symbol-dce")
    return regroup(calls, support.run(expanded, *inputs, **options))


STOCK_PASSES = [
    "--math-expand-ops=ops=clampf",
    "--convert-elementwise-to-linalg",
    "--convert-tensor-to-linalg",
    "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops",
    "--convert-bufferization-to-memref",
    "--convert-linalg-to-loops",
    "--memref-expand",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--convert-math-to-llvm",
    "--convert-math-to-libm",
    "--convert-to-llvm",
    "--reconcile-unrealized-casts",
]


def stock_tool(name, *arguments, stdin):
    """Runs one of MLIR's own tools, which know nothing of Topos."""
    command = [llvm_folder() / "bin" / name, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:4000]
    return done.stdout


def llvm_folder():
    return Path(shutil.which("mlir-opt-22") or shutil.which("mlir-opt")).resolve().parents[1]


def printer(mlir_type):
    """A function that prints a value's extents and then its entries, as 64-bit integers."""
    element, rank = element_of(mlir_type), len(extents_of(mlir_type))
    body = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n"
    for axis in range(rank):
        body += f"""%axis{axis} = arith.constant {axis} : index
            %n{axis} = tensor.dim %x, %axis{axis} : {mlir_type}
            vector.print %n{axis} : index\n"""
    for axis in range(rank):
        body += f"scf.for %i{axis} = %c0 to %n{axis} step %c1 {{\n"
    entry = "%x"
    if mlir_type.startswith("tensor"):
        entry = "%entry"
        body += f"%entry = tensor.extract %x[{', '.join(names('i', rank))}] : {mlir_type}\n"
    if is_float(element):
        bits = f"i{dtype_of(element).itemsize * 8}"
        body += f"%bits = arith.bitcast {entry} : {element} to {bits}\n"
        entry, element = "%bits", bits
    body += f"vector.print {entry} : {element}\n" + "}\n" * rank
    return f'func.func private @"print {mlir_type}"(%x: {mlir_type}) {{\n{body}return\n}}\n'


def run_with_stock_tools(calls):
    """The same from `topos-opt --topos-autodiff`, then only `mlir-opt` and `mlir-runner`."""
    module = "".join(map(printer, sorted({kind for f, _ in calls for kind in f.results})))
    main = ""
    for index, (function, values) in enumerate(calls):
        operands = names("x", len(values))
        body = "".join(map(constant, operands, function.arguments, values))
        results, text = call(0, function, operands)
        for result, kind in zip(results, function.results, strict=True):
            text += f'func.call @"print {kind}"({result}) : ({kind}) -> ()\n'
        module += f"func.func private @call{index}() {{\n{body}{text}return\n}}\n"
        main += f"func.call @call{index}() : () -> ()\n"
    module += f"{definitions(f for f, _ in calls)}\nfunc.func @main() {{\n{main}return\n}}"

    expanded = support.opt(module, "--topos-autodiff", "--symbol-dce")
    assert not re.search(r"= topos\.", expanded)
    lowered = stock_tool("mlir-opt", *STOCK_PASSES, stdin=expanded)
    library = next((llvm_folder() / "lib").glob("libmlir_c_runner_utils.so*"))
    flags = ["--entry-point-result=void", "-O0", f"--shared-libs={library}"]
    printed = map(int, stock_tool("mlir-runner", *flags, stdin=lowered).split())

    def read(kind):
        shape = [next(printed) for _ in extents_of(kind)]
        bits = np.array([next(printed) for _ in range(int(np.prod(shape)))], np.int64)
        dtype = dtype_of(kind)
        return bits.astype(f"i{dtype.itemsize}").view(dtype).reshape(shape)

    return regroup(calls, (read(kind) for function, _ in calls for kind in function.results))
