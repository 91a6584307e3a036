"""The choices that hold throughout a random program: its sizes, its type and its numbers."""

import math
import random
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from numerics.ir import Array, Shape, is_float
from support import DTYPES

# 1, primes, and either side of each vector width.
EXTENTS = (1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8, 9, 13, 15, 16, 17, 31, 32, 33, 63, 64, 65)
# Outer extents, most of which have a divisor that suits as a number of blocks.
BATCHES = (4, 6, 8, 12, 16, 17, 18, 19, 20, 24, 32, 34, 38, 48, 50, 96, 100, 384, 1000, 1536)


@dataclass(frozen=True)
class Scale:
    """The code generator decides by size, so each scale leads to other parts of it."""

    extents: tuple[int, ...]
    max_volume: int
    max_draws: int


SMALL = Scale(EXTENTS, 5_000, 10)
# Any op on several threads, and sums that are split.
WIDE = Scale((*EXTENTS, 97, 127, 128, 129, 250, 256, 257, 301, 512, 1031, 4099, 70001), 200_000, 4)
# Tensors beyond the L2 cache, and ops that leave their outer axis alone, which run block by block.
BATCHED = Scale((*EXTENTS[4:], 10, 12, 24, 28, 48, 96), 260_000, 4)
# Contractions that are packed and cut in depth, on strides that may be large powers of two.
DEEP = Scale((*EXTENTS[7:], 40, 48, 70, 97, 128, 130, 192, 256, 301, 530), 330_000, 2)
DEPTHS = (1031, 1500, 2203, 2500, 3000, 4096, 4099, 4500, 6000, 9001, 16400)
# Parts of models, in shapes that chance would not draw: strips, groups and shared scatters.
MODELS = Scale(EXTENTS, 20_000, 1)

# Seeds take turns, so that every few of them have the same mix.
SCALES = (*[SMALL] * 7, BATCHED, DEEP, WIDE, *[SMALL] * 6, MODELS, BATCHED, DEEP, BATCHED)


def special_values(dtype: np.dtype) -> Array:
    if not is_float(dtype):
        limits = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return np.array([0, 1, *limits], dtype)
    info = ml_dtypes.finfo(dtype)
    values = np.array([0, 1, np.inf, info.max, info.tiny, info.smallest_subnormal], dtype)
    return np.concatenate([values, -values, np.array([np.nan], dtype)])


class Style:
    """Also the source of all other choices."""

    def __init__(self, seed: int, scale: Scale | None = None) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.scale = scale or SCALES[seed % len(SCALES)]
        self.turn = seed // len(SCALES)
        self.is_large = self.scale != SMALL
        self.element = self.random.choices(
            ["f32", "f64", "bf16", "f16"], [12, 5, 2, 1] if self.is_large else [5, 2, 2, 1]
        )[0]
        # Whole numbers add up exactly, so that even `fast` has a single right answer. Only they
        # show one wrong term in a long sum.
        self.values = self.random.choices(
            ["whole", "normal", "special"], [6, 3, 1] if self.is_large else [2, 2, 1]
        )[0]
        self.functions: list[str] = []

    def array(self, shape: Shape, element: str) -> Array:
        dtype = DTYPES[element]
        if self.values == "whole" or not is_float(dtype):
            # Rounding gives zeros of both signs.
            limit = 1.9 if self.is_large else 3.5
            array = np.round(self.numbers.uniform(-limit, limit, shape))
            array = array.astype(dtype if is_float(dtype) else np.int64).astype(dtype)
        else:
            array = self.numbers.normal(0.5, 1.5, shape).astype(dtype)
        if self.values == "special":
            share = self.random.choice([1 / (math.prod(shape) + 20), 0.002, 0.05, 0.5])
            is_special = self.numbers.random(shape) < share
            array = np.where(is_special, self.numbers.choice(special_values(dtype), shape), array)
        return np.asarray(array, dtype)
