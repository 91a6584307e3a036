"""Reads and writes one function in the form that topos-opt prints, a statement per line."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from support import DTYPES, SOURCE

Array = NDArray[Any]
Shape = tuple[int, ...]

NAME = re.compile(r"%[\w.-]+(?:#\d+)?")
TYPE = re.compile(r"tensor<[^>]*>|!topos\.selection<[^>]*>|\b(?:index|b?f\d+|u?i\d+)\b")
ELSE = "} else {"

DEFINITIONS = "".join(path.read_text() for path in SOURCE.glob("include/topos/Dialect/*Ops.td"))
# The ops that may print their type once, and otherwise put brackets around those of the operands,
# as the example in each one's description shows.
SHARED_TYPE = set(re.findall(r"= topos\.(\w+)[^:]*: (?:\(|(?!.*->))", DEFINITIONS))


def list_op_names() -> set[str]:
    """The ops that the dialect defines, such as `topos.add`."""
    return {f"topos.{name}" for name in re.findall(r'Topos_\w*Op<"(\w+)"', DEFINITIONS)}


def tensor(shape: Sequence[int], element: str) -> str:
    return f"tensor<{''.join(f'{extent}x' for extent in shape)}{element}>"


def shape_of(type_: str) -> Shape:
    """The extents of a tensor or a selection, and none for a scalar."""
    return tuple(int(extent) for extent in re.findall(r"(?<=[<x])\d+", type_))


def dtype_of(type_: str) -> np.dtype[Any]:
    element = re.search(r"(b?f\d+|u?i\d+)>?$", type_)
    return DTYPES[element[1] if element else "i64"]


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind not in "biu"


@dataclass
class Statement:
    """An op. `head` is its text from after its name to before its types."""

    results: list[str]
    name: str
    head: str
    types: list[str]
    line: str
    body: list["Statement"] = field(default_factory=list)
    otherwise: list["Statement"] = field(default_factory=list)
    end: str = "}"

    @staticmethod
    def parse(line: str) -> "Statement":
        match = re.fullmatch(r"(?:(%[\w.,% -]+?)(?::(\d+))? = )?([\w.]+)(.*)", line.strip())
        assert match, line
        result, count, name, rest = match.groups()
        results = (
            [f"{result}#{i}" for i in range(int(count))] if count else NAME.findall(result or "")
        )
        head, _, types = rest.partition(" -> " if line.endswith("{") else " : ")
        result_types = TYPE.findall(re.split(" -> | to | into ", types)[-1])
        return Statement(results, name, head, result_types, line.strip())

    @staticmethod
    def of(
        result: str, head: str, operands: Sequence[str], types: Sequence[str], type_: str
    ) -> "Statement":
        """The topos op whose text is `head`, with `{}` for its operands."""
        inputs = f"({', '.join(types)})" if head.split()[0] in SHARED_TYPE else ", ".join(types)
        signature = f"{inputs} -> {type_}" if operands else type_
        return Statement.parse(f"{result} = topos.{head.format(', '.join(operands))} : {signature}")

    @property
    def operands(self) -> list[str]:
        return NAME.findall(self.head)

    @property
    def shape(self) -> Shape:
        return shape_of(self.types[0])

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.types[0])

    @property
    def axis(self) -> int:
        return self.number("axis")

    def number(self, keyword: str) -> int:
        """An attribute such as `axis 1`."""
        return int(self.head.split(f" {keyword} ")[1].split()[0])

    def lines(self) -> Iterator[str]:
        yield self.line
        for statement in self.body:
            yield from (f"  {line}" for line in statement.lines())
        if self.otherwise:
            yield ELSE
        for statement in self.otherwise:
            yield from (f"  {line}" for line in statement.lines())
        if self.line.endswith("{"):
            yield self.end


def parse_block(lines: Iterator[str]) -> tuple[list[Statement], str]:
    """The statements up to a closing brace, and the line of that brace."""
    block = []
    while not (line := next(lines).strip()).startswith("}"):
        block.append(Statement.parse(line))
        if line.endswith("{"):
            block[-1].body, block[-1].end = parse_block(lines)
        if block[-1].end == ELSE:
            block[-1].otherwise, block[-1].end = parse_block(lines)
    return block, line


@dataclass(frozen=True)
class Output:
    name: str
    type: str
    in_place: str | None = None


@dataclass
class Function:
    arguments: dict[str, str]
    body: list[Statement]
    outputs: list[Output]

    @staticmethod
    def parse(module: str) -> "Function":
        """The function `@main` of a module."""
        lines = iter(module[module.index("func.func @main(") :].splitlines())
        before, _, after = next(lines).partition(") -> ")
        arguments = dict(zip(NAME.findall(before), TYPE.findall(before), strict=True))
        (*body, end), _ = parse_block(lines)
        marks = re.findall(r"tensor<[^>]*>(?: \{topos.in_place = (\d+))?", after)
        targets = [list(arguments)[int(mark)] if mark else None for mark in marks]
        return Function(arguments, body, list(map(Output, end.operands, end.types, targets)))

    def text(self, name: str = "@main") -> str:
        positions = {name: position for position, name in enumerate(self.arguments)}
        arguments = ", ".join(f"{name}: {type_}" for name, type_ in self.arguments.items())
        results = ", ".join(
            f"{output.type} {{topos.in_place = {positions[output.in_place]}}}"
            if output.in_place
            else output.type
            for output in self.outputs
        )
        names = ", ".join(output.name for output in self.outputs)
        types = ", ".join(output.type for output in self.outputs)
        body = "".join(f"  {line}\n" for statement in self.body for line in statement.lines())
        header = f"func.func {name}({arguments}) -> ({results})"
        return f"{header} {{\n{body}  return {names} : {types}\n}}\n"


def forget_shapes(text: str, is_ranked: bool) -> str:
    """The program with no static shape but those of its constants."""

    def forget(type_: re.Match[str]) -> str:
        if type_[0].startswith("!"):
            return "!topos.selection<?x?>"
        if is_ranked or type_[0] in ("tensor<i64>", "tensor<i1>"):
            return re.sub(r"\d+x", "?x", type_[0])
        return re.sub(r"<(\d+x)*", "<*x", type_[0])

    lines = []
    for line in text.splitlines():
        generic = re.sub(r"tensor<.*?>|!topos.selection<.*?>", forget, line)
        if "topos.leaf" in line:
            name, *_, type_ = line.split()
            cast = f"{name} = tensor.cast {name}_ : {type_} to {generic.split()[-1]}"
            generic = f"{line.replace(name, name + '_')}\n{cast}"
        lines.append(generic)
    return "\n".join(lines)
