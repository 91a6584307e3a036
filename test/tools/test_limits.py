"""Text that would overflow the stack of MLIR's parser is refused before it gets there."""

import resource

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


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))


@pytest.mark.parametrize("kind", NESTINGS)
def test_nesting(kind):
    assert "module" in opt(NESTINGS[kind](250))
    for depth in (257, 100_000):
        with pytest.raises(ToolError, match=r"^<stdin>:\d+:\d+: error: .* limit of 256"):
            tool("topos-opt", stdin=NESTINGS[kind](depth), preexec_fn=cap_memory)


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
