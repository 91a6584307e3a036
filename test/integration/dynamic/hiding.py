"""Turns a program with static shapes into one that learns some of its extents only as it runs."""

import random
import re
from dataclasses import dataclass

import numpy as np

from numerics.ir import TYPE

# The last argument of every function. Its extent is 0, which the compiler cannot know.
NOTHING, NOTHING_TYPE = "%nothing", "tensor<?xi8>"
EMPTY = np.zeros(0, np.int8)

SHAPED = re.compile(r"(?:tensor|!topos\.selection)<[^>]*>")
EXTENT = re.compile(r"(?<=[<x])\d+")
SIZES = re.compile(r" (?:shape \[[^]]*]|(?:extent|full_extent|start|len|count|vocab) \d+)")
CALL = re.compile(r"(.*@\w+\()([^)]*)(\).* : \()([^)]*)(\).*)")


@dataclass(frozen=True)
class Hiding:
    """Hides a `share` of the numbers. Unless it `mixes`, a number is hidden everywhere or nowhere,
    as the length of a sequence is. If it does, ops meet static and dynamic extents together."""

    seed: int = 0
    share: float = 1
    mixes: bool = False
    # The op whose attributes all stay numbers.
    spared: str = ""

    def hides(self, number: str, type_: str) -> bool:
        return random.Random(f"{self.seed} {number} {type_ * self.mixes}").random() < self.share

    def in_types(self, text: str) -> str:
        def hide(type_: re.Match[str]) -> str:
            return EXTENT.sub(lambda n: "?" if self.hides(n[0], type_[0]) else n[0], type_[0])

        return SHAPED.sub(hide, text)

    def in_op(self, line: str, hidden: set[str]) -> str:
        """Adds to `hidden` the numbers that become operands."""

        def hide(number: re.Match[str]) -> str:
            if not self.hides(number[0], TYPE.findall(line)[-1]):
                return number[0]
            hidden.add(number[0])
            return f"%size{number[0]}"

        if "topos.leaf" in line:
            name, *_, type_ = line.split()
            cast = f"{name} = tensor.cast {name}_ : {type_} to {self.in_types(type_)}"
            return f"{line.replace(name, name + '_')}\n{cast}"
        if call := CALL.fullmatch(self.in_types(line)):
            types = TYPE.findall(call[4])
            types.insert(call[2].count("%"), NOTHING_TYPE)
            return f"{call[1]}{call[2]}, {NOTHING}{call[3]}{', '.join(types)}{call[5]}"
        if f"= {self.spared} " in line:
            return self.in_types(line)
        return self.in_types(SIZES.sub(lambda sizes: re.sub(r"\d+", hide, sizes[0]), line))

    def in_function(self, text: str) -> str:
        header, *lines = text.splitlines()
        hidden: set[str] = set()
        body = [self.in_op(line, hidden) for line in lines]
        start = [
            "%first = arith.constant 0 : index",
            f"%none = tensor.dim {NOTHING}, %first : {NOTHING_TYPE}",
        ]
        for number in sorted(hidden):
            start += define_size(number, self.find_axis(number, header))
        header = self.in_types(header).replace(") -> ", f", {NOTHING}: {NOTHING_TYPE}) -> ")
        return "\n".join([header, *start, *body, ""]).replace("(, ", "(")

    def find_axis(self, number: str, header: str) -> tuple[str, str, int] | None:
        """An argument, its type, and an axis of it whose hidden extent is `number`."""
        for name, type_ in re.findall(r"(%\w+): (tensor<[^>]*>)", header):
            if number in (extents := EXTENT.findall(type_)) and self.hides(number, type_):
                return name, self.in_types(type_), extents.index(number)
        return None

    def apply(self, text: str) -> str:
        """Its `@main` takes `EMPTY` after the inputs of `text`."""
        return "".join(map(self.in_function, re.split(r"(?m)^(?=func\.func)", text)[1:]))


def define_size(number: str, source: tuple[str, str, int] | None) -> list[str]:
    size = f"%size{number}"
    if source is None:
        return [
            f"{size}_ = arith.constant {number} : index",
            f"{size} = arith.addi %none, {size}_ : index",
        ]
    name, type_, axis = source
    return [
        f"{size}_ = arith.constant {axis} : index",
        f"{size} = tensor.dim {name}, {size}_ : {type_}",
    ]
