"""Depthwise convolution, with any channel multiplier, and filters of single planes."""

import numpy as np

from .._microkernels.stencil import WEIGHTED
from .._operations.options import Options
from .._operations.problem import Convolution
from .._runtime import memory
from .candidate import Candidate
from .panels.plan import UNPACKED, Packing, Step
from .stencils import plan as stencils

_PACKING_CYCLES = 3  # per weight


def _stencil(problem: Convolution) -> stencils.Stencil:
    return stencils.Stencil(problem.geometry, problem.element, WEIGHTED, problem.finish, problem.group_in)


def channel_fault(problem: Convolution) -> str | None:
    if problem.dtype.kind == "c":
        return f"needs a real dtype, got {problem.dtype}"
    if problem.group_in != 1:
        return f"needs one input channel per group, got {problem.group_in}"
    return None


def declines(problem: Convolution, options: Options) -> str | None:
    return channel_fault(problem) or stencils.declines(_stencil(problem))


def _candidate(offer: stencils.Offer, packing: Packing, packing_cycles: float) -> list[Candidate]:
    candidate = Candidate(offer.cycles + packing_cycles, lambda: Step(offer.build(), packing))
    return [candidate] if stencils.affordable(offer) else []


def along_rows(problem: Convolution) -> list[Candidate]:
    return _candidate(stencils.along_rows(_stencil(problem)), UNPACKED, 0) if problem.geometry.planar else []


def _across_channels(problem: Convolution) -> list[Candidate]:
    def pack(weight: np.ndarray, _: int | None) -> np.ndarray:
        taps = weight.reshape(len(weight), -1).T
        packed = memory.empty((len(taps), stencils.weight_pitch(problem.geometry, problem.element)), weight.dtype)
        packed[:, : len(weight)], packed[:, len(weight) :] = taps, 0
        return packed

    packing_cycles = 0 if problem.prepacked else 10_000 + _PACKING_CYCLES * problem.weight_count
    return _candidate(stencils.across_channels(_stencil(problem)), Packing(("taps",), pack), packing_cycles)


def candidates(problem: Convolution, options: Options) -> list[Candidate]:
    return _across_channels(problem) + along_rows(problem)
