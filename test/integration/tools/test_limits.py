"""Past a limit the answer is a refusal, which takes little time and memory."""

import resource
import struct

import numpy as np
import pytest

from support import ToolError, bytecode, opt, run, tool


def holding(attribute):
    return f"module attributes {{test.value = {attribute}}} {{}}"


def affine(expression):
    return holding(f"affine_map<(d0) -> ({expression})>")


def chain(name, first, link, depth):
    links = (f"{name}{i + 1} = {link.replace('PREVIOUS', f'{name}{i}')}\n" for i in range(depth))
    return f"{name}0 = {first}\n" + "".join(links) + holding(f"{name}{depth}")


NESTINGS = {
    "arrays": lambda n: holding("[" * n + "]" * n),
    "dictionaries": lambda n: holding("{a = " * n + "1" + "}" * n),
    "tuples": lambda n: holding("tuple<" * n + ">" * n),
    "functions": lambda n: holding("() -> (" * n + ")" * n),
    "regions": lambda n: "module {" * n + "}" * n,
    "parentheses": lambda n: affine("(" * n + "d0" + ")" * n),
    "minuses": lambda n: affine("-" * n + "d0"),
    "sums": lambda n: affine("d0" + " + d0" * n),
    "quotients": lambda n: affine("d0" + " floordiv 2" * n),
    "remainders": lambda n: affine("d0 " + "mod 7" * n),
    "attribute aliases": lambda n: chain("#a", "1", "[PREVIOUS]", n),
    "type aliases": lambda n: chain("!t", "f32", "()\n -> (PREVIOUS)", n),
    "location aliases": lambda n: chain("#l", "loc(unknown)", "loc(PREVIOUS)", n),
}


def cap_resources():
    """The cap on CPU time only ends a run that would never end."""
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting(kind):
    assert "module" in opt(NESTINGS[kind](250))
    with pytest.raises(ToolError, match=r"^<stdin>:\d+:\d+: error: .* limit of 256"):
        opt(NESTINGS[kind](257))


def run_capped(module, *flags, **options):
    return tool("topos-run", "-", *flags, stdin=module, preexec_fn=cap_resources, **options)


def test_a_compile_is_prompt_when_capped():
    # Verifying two functions starts MLIR's threads, which the child that compiles does not have.
    module = """
      func.func private @square(%x: f32) -> f32 { %y = arith.mulf %x, %x : f32 return %y : f32 }
      func.func @main(%x: f32) -> f32 { %y = call @square(%x) : (f32) -> f32 return %y : f32 }"""
    assert run_capped(module, "--input=f32=3", timeout=20) == "f32=9\n"


@pytest.mark.parametrize("kind", NESTINGS)
def test_far_past_the_nesting_limit_when_capped(kind):
    with pytest.raises(ToolError, match="limit of 256"):
        run_capped(NESTINGS[kind](100_000))


# The kinds that are still deep once MLIR has simplified them.
STORED_NESTINGS = {
    **{k: NESTINGS[k] for k in ("arrays", "dictionaries", "tuples", "regions", "quotients")},
    "locations": lambda n: chain("#l", "loc(unknown)", 'loc("name"(PREVIOUS))', n),
    "distinct attributes": lambda n: holding(
        "".join(f"distinct[{i}]<" for i in range(n)) + ">" * n
    ),
}


@pytest.mark.parametrize("kind", STORED_NESTINGS)
def test_nesting_in_bytecode(kind):
    assert "module" in tool("topos-opt", stdin=bytecode(STORED_NESTINGS[kind](100)))
    deep = bytecode(STORED_NESTINGS[kind](258))
    for name in ("topos-opt", "topos-run"):
        with pytest.raises(ToolError, match=r"^<stdin>: error: .* limit of 256"):
            tool(name, "-", stdin=deep)


@pytest.mark.parametrize("kind", ["arrays", "tuples"])
def test_bytecode_far_past_the_nesting_limit_when_capped(kind):
    with pytest.raises(ToolError, match="limit of 256"):
        run_capped(bytecode(STORED_NESTINGS[kind](100_000)))


def test_deep_regions_in_bytecode_on_a_capped_stack():
    def cap_stack():
        resource.setrlimit(resource.RLIMIT_STACK, (2**18, 2**18))

    # MLIR takes minutes to write the 100,000 levels that would overflow the usual stack.
    with pytest.raises(ToolError, match="limit of 256"):
        tool("topos-run", "-", stdin=bytecode(NESTINGS["regions"](4000)), preexec_fn=cap_stack)


@pytest.mark.parametrize("version", [2, 3, 4, 5, 6])
def test_regions_are_counted_behind_every_kind_of_op(version):
    def module(depth):
        # The uses of %a and %r are out of order, which bytecode records.
        ops = """
          "a.b"() ({}, {
            ^bb0(%x: f32 loc(unknown), %y: f32):
              "a.b"(%x, %r#1, %y, %x)[^bb1] : (f32, f32, f32, f32) -> ()
            ^bb1: "a.b"(%r#1) : (f32) -> ()
          }) : () -> ()
          "a.b"(%r#1, %a) {a.c = 1} : (f32, f32) -> ()
          %r:2 = "a.b"(%r#1) : (f32) -> (f32, f32)
          %a = arith.constant 1.0 : f32"""
        return "module {" + ops + '"a.b"() ({' * depth + "}) : () -> ()" * depth + "}"

    flags = ["--allow-unregistered-dialect"]
    stored = [bytecode(module(n), *flags, f"--emit-bytecode-version={version}") for n in (255, 256)]
    assert "arith.constant" in tool("topos-opt", *flags, stdin=stored[0])
    with pytest.raises(ToolError, match="regions nest deeper than the limit of 256"):
        tool("topos-opt", *flags, stdin=stored[1])


def doubling_calls(main):
    t = "tensor<f32>"
    text = (
        f"func.func private @f0(%x: {t}) -> {t} {{ %y = topos.mul %x, %x : {t} return %y : {t} }}"
    )
    for i in range(60):
        text += f"""
            func.func private @f{i + 1}(%x: {t}) -> {t} {{
              %y = call @f{i}(%x) : ({t}) -> {t}
              %z = call @f{i}(%y) : ({t}) -> {t}
              return %z : {t}
            }}"""
    return text + f"func.func @main(%x: {t}) -> {t} {{ {main.replace('T', t)} return %y : {t} }}"


def broadcast(*shape):
    wide = f"tensor<{'x'.join(map(str, shape))}xf32>"
    return f"""func.func @main(%x: tensor<f32>) -> {wide} {{
      %y = topos.broadcast %x shape {list(shape)} : tensor<f32> -> {wide}
      return %y : {wide}
    }}"""


TOO_LARGE = {
    "calls": (doubling_calls("%y = call @f60(%x) : (T) -> T"), "5000000"),
    "gradient": (doubling_calls("%v, %y = topos.grad @f60(%x) wrt [0] : (T) -> (T, T)"), "5000000"),
    "recursion": (doubling_calls("%y = call @main(%x) : (T) -> T"), "recurs"),
    "volume": (broadcast(2**40, 2**40), "overflow|too large|2\\^63"),
    "bytes": (broadcast(2**31, 2**31), "overflow|too large|2\\^63"),
    "memory": (broadcast(2**20, 2**10), "cannot allocate 4294967296 bytes"),
    "rank": (broadcast(*[1] * 17), "16"),
}


@pytest.mark.parametrize("engine", ["jit", "interpreter"])
@pytest.mark.parametrize("kind", TOO_LARGE)
def test_programs_that_are_too_large_when_capped(kind, engine):
    module, message = TOO_LARGE[kind]
    with pytest.raises(ToolError, match=message):
        run_capped(module, "--input=f32=1", f"--engine={engine}")


def test_headers_that_claim_terabytes_when_capped(tmp_path):
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1000000000000,)}"
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header)
    (tmp_path / "p").write_bytes(struct.pack("<Q", 2**42) + b"{}")
    for flag in ("--input=x.npy", "--parameters=p"):
        with pytest.raises(ToolError, match=r"the header .* 4\d{12} bytes"):
            run_capped(broadcast(1), flag, cwd=tmp_path)


@pytest.mark.parametrize("command", [["topos-run"], ["topos-compile", "-o", "m.o"]])
def test_every_tool_has_the_limit(command, tmp_path):
    assert "module" in opt(NESTINGS["regions"](256))
    with pytest.raises(ToolError, match=r"<stdin>:1:2056: error: .* limit of 256"):
        tool(*command, "-", stdin=NESTINGS["regions"](257), cwd=tmp_path)


def test_aliases_that_double():
    with pytest.raises(ToolError, match="this alias expands to more than"):
        opt(chain("#a", "1", "[PREVIOUS, PREVIOUS]", 60))
    with pytest.raises(ToolError, match="location expands to more than"):
        tool("topos-opt", stdin=bytecode(chain("#a", "1", "[PREVIOUS, PREVIOUS]", 25)))


def test_what_is_long_but_flat_is_taken():
    count = 1000
    constraints = ", ".join(f"d0 - {i} <= 0, d0 + {i} >= 0" for i in range(count))
    constants = "".join(f"%{i} = arith.constant -1.0e-3 : f32\n" for i in range(count))
    module = f"""// {"[" * count}
        #set = affine_set<(d0) : ({constraints})>
        #dense = dense<[{", ".join(["-1"] * count)}]> : tensor<{count}xi8>
        func.func @f({", ".join(f"%x-{i}: tensor<*xf32>" for i in range(count))})
            attributes {{test.text = "\\"{"(" * count}", test.all = [#set, #dense]}} {{
          {constants} return
        }}"""
    assert opt(module).count("arith.constant") == count


def test_more_elements_than_32_bits_can_count():
    count = 2**31 + 5
    narrow, wide = f"tensor<{count}xi8>", f"tensor<{count}xi64>"
    module = f"""func.func @main(%x: {narrow}) -> tensor<i64> {{
      %wide = topos.convert %x : {narrow} -> {wide}
      %sum = topos.sum %wide : {wide} -> tensor<i64>
      return %sum : tensor<i64>
    }}"""
    assert tool("topos-run", "-", f"--input={count}xi8=3", stdin=module) == f"i64={3 * count}\n"


@pytest.mark.soak
@pytest.mark.parametrize("t", ["f32", "tensor<f32>"])
def test_a_long_chain_is_differentiated_and_compiled(t, request):
    steps = 50_000 if request.config.getoption("--soak") else 3000
    mul, add = ("arith.mulf", "arith.addf") if t == "f32" else ("topos.mul", "topos.add")
    body = "".join(
        f"%s{i} = {mul} %x{i}, %x{i} : {t}\n%x{i + 1} = {add} %s{i}, %x{i} : {t}\n"
        for i in range(steps)
    )
    module = f"func.func @f(%x0: {t}) -> {t} {{\n{body}return %x{steps} : {t} }}"
    x, slope = -0.001, 1.0
    for _ in range(steps):
        x, slope = x * x + x, slope * (2 * x + 1)
    results = run(opt(module, "--topos-autodiff=func=f"), np.float32(-0.001), entry="f_grad")
    np.testing.assert_allclose(results, [x, slope], rtol=1e-4)
