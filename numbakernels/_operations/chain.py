"""Element-wise arithmetic as a short list, which kernels interpret, so that a new one compiles nothing."""

from typing import NamedTuple

import numpy as np

NUMBER, OPERAND, LINK = range(3)
MOST_OPERANDS = 6


class Source(NamedTuple):
    """What a link reads: a number, one of the chain's arrays, or the result of an earlier link."""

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
    """A function of one value ignores `right`."""

    function: str
    left: Source = FIRST_OPERAND
    right: Source = Source(NUMBER, 0)

    @property
    def sources(self) -> tuple[Source, Source]:
        return self.left, self.right


Chain = tuple[Link, ...]  # its result is that of the last link


def in_turn(*chains: Chain) -> Chain:
    """Each of these chains of one operand reads the result of the one before it."""
    links: list[Link] = []

    def moved(source: Source, first: int) -> Source:
        if source.kind == LINK:
            return Source(LINK, first + source.value)
        return Source(LINK, first - 1) if source.kind == OPERAND and first else source

    for chain in chains:
        links += [Link(link.function, *(moved(source, len(links)) for source in link.sources)) for link in chain]
    return tuple(links)


def names_of(chain: Chain) -> tuple[str, ...]:
    """For reports. The links around "quantize" and "dequantize" count as parts of those."""
    return tuple(link.function for link in chain if link.function not in ("zero_point", "saturate"))
