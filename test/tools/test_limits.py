"""Past a limit the answer is a refusal, which takes little time and memory."""

import resource
import struct

import pytest

from support import ToolError, opt, tool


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


@pytest.mark.parametrize("kind", NESTINGS)
def test_far_past_the_nesting_limit_when_capped(kind):
    with pytest.raises(ToolError, match="limit of 256"):
        run_capped(NESTINGS[kind](100_000))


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
