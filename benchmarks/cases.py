"""Everything that is timed. A case builds, for one engine, a function without arguments."""

import functools
import importlib
import itertools
import re
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import algorithms
import flops
import lengths
import ml_dtypes
import models
import numpy as np
import workloads
from ops import Array

BINARIES = Path(__file__).resolve().parent.parent / "build" / "bin"
ALL_PEERS = ("jax", "torch", "torch.compile")

Timed = Callable[[], Any]


@dataclass(frozen=True)
class Case:
    make: Callable[[str], Timed]
    # Topos is compared with the fastest of these. "topos/..." is Topos in another setting.
    peers: tuple[str, ...]
    # Settings that are reported, but are no peers.
    extras: tuple[str, ...] = ()
    # The operations of its matrix products, and the peak that they are a share of.
    count_flops: Callable[[], int] = lambda: 0
    peak: str = "f32"
    # The engines whose loss need not be ours.
    unlike_loss: tuple[str, ...] = ()
    # Variables that the processes of all engines get.
    environment: dict[str, str] = field(default_factory=dict)
    # Whether all engines run in the Python that has transformers.
    needs_libraries: bool = False
    # Whether the first call alone is timed, with all that it compiles.
    is_cold: bool = False


def engine_module(engine: str) -> Any:
    return importlib.import_module("engine_" + re.split("[./]", engine)[0])


def train(workload: Callable[[], workloads.Workload], engine: str) -> Timed:
    settings: dict[str, dict[str, Any]] = {
        "torch.compile": {"compiled": True},
        "topos/1 thread": {"threads": 1},
        "topos/8 threads": {"threads": 8},
        "topos/exact": {"numerics": "exact"},
        "topos/AVX2": {"cpu": "haswell"},
        "jax/topos": {"through_topos": True},
        "topos/bf16": {"bf16": True},
        "torch/bf16": {"bf16": True},
    }
    step: Timed = engine_module(engine).make_step(workload(), **settings.get(engine, {}))
    return step


def matmul(m: int, k: int, n: int, transposed: str, dtype: str, engine: str) -> Timed:
    values = workloads.Values(
        {"f32": np.float32, "f64": np.float64, "bf16": ml_dtypes.bfloat16}[dtype]
    )
    a = values.normal(*((k, m) if transposed == "A" else (m, k)))
    b = values.normal(*((n, k) if transposed == "B" else (k, n)))

    def product(a: Array, b: Array) -> Array:
        return (a.T if transposed == "A" else a) @ (b.T if transposed == "B" else b)

    call: Timed = engine_module(engine).make_call(product, (a, b))
    return call


def matmul_case(m: int, k: int, n: int, transposed: str = "", dtype: str = "f32") -> Case:
    make = functools.partial(matmul, m, k, n, transposed, dtype)
    return Case(make, ("jax",), (), lambda: 2 * m * k * n, "f64" if dtype == "f64" else "f32")


def small_call(engine: str) -> Timed:
    values = workloads.Values()
    arrays = tuple(values.normal(4) for _ in range(10))
    call: Timed = engine_module(engine).make_call(lambda *xs: sum(xs[1:], xs[0]), arrays)
    return call


def demo_step(engine: str) -> Timed:
    """The very step that `make demo` compiles, beside the same network and optimizer in JAX."""
    if engine != "topos":
        return train(workloads.mlp, engine)
    import topos

    text = subprocess.check_output([BINARIES / "fashion-mnist", "--print-mlir"], text=True)
    workload = workloads.mlp()
    parameters = list(workload.parameters.values())
    moments = [np.zeros_like(parameter) for parameter in parameters for _ in range(2)]
    images, labels = workload.batch
    rate, count = np.asarray(workloads.ADAM_RATE, np.float64), np.zeros((), np.int64)
    arguments = [
        topos.asarray(x)
        for x in (images.reshape(-1, 1, 28, 28), labels, rate, *parameters, count, *moments)
    ]
    compiled = topos.load(text)
    return lambda: float(compiled(*arguments)[0])


def mlp_gradient(engine: str) -> Timed:
    """The gradient of the mlp workload: for "topos" from linalg, and else from topos ops."""
    import topos

    workload = workloads.mlp()
    arguments = [topos.asarray(x) for x in (*workload.parameters.values(), *workload.batch)]
    if engine == "topos":
        compiled = topos.load((Path(__file__).parent / "mlp_linalg.mlir").read_text())
        return lambda: float(compiled(*arguments)[0])

    def loss(parameters: list[Array], x: Array, labels: Array) -> Array:
        named = dict(zip(workload.parameters, parameters, strict=True))
        return workload.loss(engine_module(engine).ToposOps(), named, x, labels)

    gradient = topos.jit(topos.value_and_grad(loss))
    return lambda: float(gradient(arguments[:-2], *arguments[-2:])[0])


def linalg_case(file: str, draw: Callable[[], Sequence[Array]]) -> Case:
    """A function compiled for any extents, beside the same one compiled for its arguments."""

    def make(engine: str) -> Timed:
        import topos

        text = (Path(__file__).parent / file).read_text()
        compiled = topos.load(text, dynamic=engine == "topos")
        arguments = [topos.asarray(x) for x in draw()]
        return lambda: compiled(*arguments)

    return Case(make, ("topos/static",))


def dynamic_matmul_case(m: int, k: int, n: int) -> Case:
    values = workloads.Values()
    return linalg_case("matmul_linalg.mlir", lambda: (values.normal(m, k), values.normal(k, n)))


def dynamic_mlp_case(batch: int) -> Case:
    def draw() -> Sequence[Array]:
        workload = workloads.mlp(batch)
        return (*workload.parameters.values(), *workload.batch)

    return linalg_case("mlp_linalg.mlir", draw)


def name_axes(model: str) -> dict[int, Any]:
    """The batch comes after the parameters and the optimizer's state."""
    return dict(enumerate(lengths.AXES[model], 2))


def dynamic_step_case(model: str, workload: Callable[[], workloads.Workload]) -> Case:
    def make(engine: str) -> Timed:
        dynamic = name_axes(model) if engine == "topos" else None
        step: Timed = engine_module(engine).make_step(workload(), dynamic=dynamic)
        return step

    return Case(make, ("topos/static",))


def epoch_case(model: str) -> Case:
    def make(engine: str) -> Timed:
        settings: dict[str, dict[str, Any]] = {
            "topos": {"dynamic": name_axes(model)},
            "torch.compile": {"compiled": True, "dynamic": True},
        }
        workload = lengths.make_epoch(model, is_padded=engine == "jax/padded")
        step = engine_module(engine).make_step(workload, **settings.get(engine, {}))
        # Rounding decides the later losses.
        return lambda: [step() for _ in workload.batches][2]

    peers = ("jax", "jax/padded", "torch", "torch.compile")
    return Case(make, peers, unlike_loss=("jax/padded",), is_cold=True)


def tape_gradient(engine: str) -> Timed:
    """The same gradient: for "topos" on a tape that records it anew each time, else by `jit`."""
    if engine != "topos":
        return mlp_gradient(engine)
    import topos

    workload, tape, ops = workloads.mlp(), topos.Tape(), engine_module(engine).ToposOps()
    parameters = {name: tape.parameter(x) for name, x in workload.parameters.items()}

    def gradient() -> float:
        tape.zero_grad()
        loss = workload.loss(ops, parameters, *workload.batch)
        tape.backward(loss)
        return float(loss.value)

    return gradient


def embedding(rows: int, engine: str) -> Timed:
    small = engine == "topos/2,000 rows"
    return train(lambda: workloads.embedding(2000 if small else rows), engine)


def fingerprint(x: Array) -> float:
    """A number on which the engines must agree. It takes no time to speak of."""
    return float(np.abs(np.asarray(x)[-1].ravel()[:64]).sum())


def algorithm(name: str, size: int, with_gradient: bool, engine: str) -> Timed:
    module, (operands, weights) = engine_module(engine), algorithms.make_operands(name, size)
    f = module.ALGORITHMS[name]
    call = (
        module.make_gradient(f, operands, weights)
        if with_gradient
        else module.make_call(f, operands)
    )
    return lambda: fingerprint(call())


def algorithm_case(name: str, size: int = 0, with_gradient: bool = True) -> Case:
    return Case(functools.partial(algorithm, name, size, with_gradient), ("jax", "torch"))


def per_example(model: Callable[[], workloads.Workload], engine: str) -> Timed:
    call = engine_module(engine).make_per_example(model())
    return lambda: fingerprint(call()["0.b"])


def training_case(model: Callable[[], workloads.Workload], *extras: str) -> Case:
    peak = "f64" if model is workloads.gmm else "f32"
    make = functools.partial(train, model)
    return Case(make, ALL_PEERS, extras, lambda: flops.count_step(model()), peak)


def bf16_case(model: Callable[[], workloads.Workload]) -> Case:
    """Mixed precision, beside PyTorch's autocast and our own f32."""
    engines = {"topos": "topos/bf16", "torch": "torch/bf16", "topos/f32": "topos"}
    return Case(
        lambda engine: train(model, engines[engine]),
        ("torch",),
        ("topos/f32",),
        unlike_loss=tuple(engines),
    )


def avx2_case(model: Callable[[], workloads.Workload]) -> Case:
    """Every engine is asked to keep to AVX2. JAX's matrix products do not."""
    return Case(
        lambda engine: train(model, "topos/AVX2" if engine == "topos" else engine),
        ALL_PEERS,
        count_flops=lambda: flops.count_step(model()),
        peak="AVX2",
        environment={
            "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
            "ATEN_CPU_CAPABILITY": "avx2",
            "MKL_ENABLE_INSTRUCTIONS": "AVX2",
            "ONEDNN_MAX_CPU_ISA": "AVX2",
        },
    )


def library_case(name: str) -> Case:
    """The back end for `torch.compile`, beside eager mode and Inductor."""
    return Case(
        lambda engine: importlib.import_module("libraries").make_step(name, engine),
        ("torch", "torch.compile"),
        # Inductor draws other masks for dropout.
        unlike_loss=("torch.compile",),
        needs_libraries=True,
    )


def jaxpr_case(model: Callable[[], workloads.Workload]) -> Case:
    """JAX's step under `topos.jax.jit`, beside the same model in our own Python."""
    engines = {"topos": "jax/topos", "topos/own": "topos"}
    return Case(lambda engine: train(model, engines[engine]), ("topos/own",))


# Without instructions for it, bf16 is no faster than f32 in any engine.
HAS_BF16 = "bf16" in Path("/proc/cpuinfo").read_text()
HAS_AVX512 = "avx512f" in Path("/proc/cpuinfo").read_text()
SMALL = workloads.SUITE | workloads.VARIANTS
ALONG_LINES = ("sort", "top_k", "cumsum")
MATMUL_SIZES = [(1024, 1024, 1024), (256, 256, 256), (128, 784, 256), (250, 301, 97)]

GROUPS: dict[str, dict[str, Case]] = {
    "models": {k: training_case(v) for k, v in models.SUITE.items()},
    "more models": {k: training_case(v) for k, v in models.OTHERS.items()},
    "bf16": {f"{k} bf16": bf16_case(models.SUITE[k]) for k in ("minilm", "resnet18") if HAS_BF16},
    "training": {k: training_case(v, "topos/1 thread") for k, v in workloads.SUITE.items()},
    "variants": {k: training_case(v) for k, v in workloads.VARIANTS.items()},
    "AVX2": {f"{k} AVX2": avx2_case(v) for k, v in SMALL.items() if HAS_AVX512},
    "PyTorch": {f"{k} from PyTorch": library_case(k) for k in ("minilm", "gpt2", "resnet18")},
    "JAX": {f"{k} from JAX": jaxpr_case(v) for k, v in (workloads.SUITE | models.SUITE).items()},
    "matmul": {
        **{
            f"{m}x{k}x{n}{transposed and f' {transposed}ᵀ'}": matmul_case(m, k, n, transposed)
            for (m, k, n), transposed in itertools.product(MATMUL_SIZES, ("", "A", "B"))
        },
        "1024x1024x1024 f64": matmul_case(1024, 1024, 1024, dtype="f64"),
        "1024x1024x1024 bf16": matmul_case(1024, 1024, 1024, dtype="bf16"),
    },
    "dynamic": {
        **{f"{k} dynamic": dynamic_step_case(k, v) for k, v in lengths.USUAL.items()},
        **{f"{k} dynamic, awkward": dynamic_step_case(k, v) for k, v in lengths.AWKWARD.items()},
        **{f"{m}x{k}x{n} dynamic": dynamic_matmul_case(m, k, n) for m, k, n in MATMUL_SIZES},
        **{f"mlp gradient of {batch}": dynamic_mlp_case(batch) for batch in (37, 128, 1000)},
    },
    "epochs": {f"{k} epoch": epoch_case(k) for k in lengths.SEQUENCES},
    "arrays": {
        **{
            f"{model.__name__} per example": Case(
                functools.partial(per_example, model), ("jax", "torch")
            )
            for model in (workloads.mlp, workloads.cnn)
        },
        **{name: algorithm_case(name, with_gradient=False) for name in ALONG_LINES},
        **{f"{name} gradient": algorithm_case(name) for name in ALONG_LINES},
        **{
            f"{name} {size} gradient": algorithm_case(name, size)
            for name, size in itertools.product(("cholesky", "solve"), algorithms.SIZES)
        },
    },
    "other": {
        "demo step": Case(demo_step, ("jax",)),
        "call with 10 arrays": Case(small_call, ("jax",)),
        "mlp gradient from linalg": Case(mlp_gradient, ("topos/topos ops",)),
        "mlp gradient on a tape": Case(tape_gradient, ("topos/jit",)),
        "mlp, fast": Case(functools.partial(train, workloads.mlp), ("topos/exact",)),
        "gpt, all cores": Case(functools.partial(train, workloads.gpt), ("topos/8 threads",)),
        "embedding, 100,000 rows": Case(
            functools.partial(embedding, 100_000),
            ("topos/2,000 rows",),
            unlike_loss=("topos/2,000 rows",),
        ),
    },
}
