"""Chains: element-wise arithmetic as a short list of functions, each of which is called a link.

Kernels interpret a chain at run time, so a new one needs no compilation.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NUMBER, OPERAND, LINK, VARIABLE = range(4)
MOST_OPERANDS = 6


class Source(NamedTuple):
    """What a link reads: a number, one of the chain's arrays, or the result of an earlier link.

    In a network it may also be a variable, which is one of the float64 numbers that each call provides.
    """

    kind: int
    value: int  # a position, or the bits of a float64, which tell -0.0 from 0.0 in a key

    @classmethod
    def of_number(cls, number: float) -> "Source":
        return cls(NUMBER, int(np.float64(number).view(np.int64)))

    @property
    def number(self) -> float:
        return float(np.int64(self.value).view(np.float64))


FIRST_OPERAND = Source(OPERAND, 0)


class Link(NamedTuple):
    """One function in a chain. A function of one value ignores `right`."""

    function: str
    left: Source = FIRST_OPERAND
    right: Source = Source(NUMBER, 0)

    @property
    def sources(self) -> tuple[Source, Source]:
        return self.left, self.right


Chain = tuple[Link, ...]  # its result is that of the last link


def in_turn(*chains: Chain) -> Chain:
    """Join chains of one operand each, so that each reads the result of the one before it."""
    links: list[Link] = []

    def moved(source: Source, first: int) -> Source:
        if source.kind == LINK:
            return Source(LINK, first + source.value)
        return Source(LINK, first - 1) if source.kind == OPERAND and first else source

    for chain in chains:
        links += [Link(link.function, *(moved(source, len(links)) for source in link.sources)) for link in chain]
    return tuple(links)


def with_operands_in(chain: Chain, order: Sequence[int]) -> Chain:
    """The chain for its operands in another order, which lists their old positions."""

    def moved(source: Source) -> Source:
        return Source(OPERAND, order.index(source.value)) if source.kind == OPERAND else source

    return tuple(Link(link.function, *map(moved, link.sources)) for link in chain)


def names_of(chain: Chain) -> tuple[str, ...]:
    """The functions' names for reports, without the links that are only parts of quantising or dequantising."""
    return tuple(link.function for link in chain if link.function not in ("zero_point", "saturate"))
