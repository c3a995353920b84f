"""Detects the CPU, and chooses this process's *vector path*: its instruction set, vector length and register tile."""

import ctypes
import functools
import os
import sys
from typing import NamedTuple

import llvmlite.binding as llvm
import numpy as np
from numba import config

from . import interrupts
from .numba_internals import host_cpu_features

LINE_BYTES = 64
_PR_SVE_GET_VL = 51
# Below this length a core's SVE pipes are its NEON pipes, and NEON feeds them with fewer loads.
_SVE_WINS_FROM_BYTES = 64


class VectorPath(NamedTuple):
    isa: str
    vector_bytes: int
    tile_rows: int  # the matrix product keeps tile_rows x tile_vectors sums in registers
    tile_vectors: int
    masks_are_free: bool = False  # a masked store costs no more than a whole one
    byte_dot: str = ""  # the instruction that adds four products of bytes to each lane, if the CPU has one

    def rows_of_tile(self, vectors: int) -> int:
        """A tile that is wider than usual keeps as many sums in fewer rows."""
        return self.tile_rows * self.tile_vectors // max(vectors, self.tile_vectors)

    @property
    def is_x86(self) -> bool:
        return self.isa in _X86_FEATURES or (self.isa == "generic" and detect().triple.startswith("x86_64"))


PATHS = {
    "generic": VectorPath("generic", 16, 4, 2),
    "avx2": VectorPath("avx2", 32, 6, 2),
    "avx512": VectorPath("avx512", 64, 6, 4, masks_are_free=True),
    "neon": VectorPath("neon", 16, 6, 4),
    "sve": VectorPath("sve", 0, 6, 4),  # the length is the hardware's
}
_X86_FEATURES = {
    "avx2": {"avx2", "fma"},
    "avx512": {"avx512f", "avx512bw", "avx512dq", "avx512vl"},
}

# By path: the instruction, and the feature that brings it.
_BYTE_DOTS = {
    "avx2": ("vpdpbusd", "avxvnni"),
    "avx512": ("vpdpbusd", "avx512vnni"),
    "neon": ("sdot", "dotprod"),
    "sve": ("sdot", "sve"),
}


class Host(NamedTuple):
    """What both the hardware and Numba's target offer."""

    triple: str
    features: frozenset[str]
    sve_bytes: int

    def paths(self) -> list[str]:
        """The usable paths, the default last."""
        if self.triple.startswith("x86_64"):
            usable = [isa for isa, needs in _X86_FEATURES.items() if needs <= self.features]
            return ["generic", *usable]
        if not self.triple.startswith(("aarch64", "arm64")):
            return ["generic"]
        if "sve" not in self.features or not self.sve_bytes:
            return ["generic", "neon"]
        if self.sve_bytes >= _SVE_WINS_FROM_BYTES:
            return ["generic", "neon", "sve"]
        return ["generic", "sve", "neon"]

    def choose(self, request: str) -> VectorPath:
        usable = self.paths()
        isa = request.strip().lower() or usable[-1]
        if isa not in usable:
            fault = "is missing from this CPU or Numba's target" if isa in PATHS else "is unknown"
            raise ValueError(f"NUMBAKERNELS_ISA={request!r} {fault}. Unset it, or use one of: {', '.join(usable)}.")
        instruction, feature = _BYTE_DOTS.get(isa, ("", ""))
        path = PATHS[isa]._replace(byte_dot=instruction if feature in self.features else "")
        return path._replace(vector_bytes=self.sve_bytes) if isa == "sve" else path


def _enabled(features: str) -> frozenset[str]:
    return frozenset(name[1:] for name in features.split(",") if name.startswith("+"))


def _sve_bytes() -> int:
    if sys.platform != "linux":
        return 0
    return max(ctypes.CDLL(None).prctl(_PR_SVE_GET_VL, 0, 0, 0, 0), 0) & 0xFFFF


@interrupts.held()
def detect() -> Host:
    triple, hardware = llvm.get_process_triple(), host_cpu_features()
    asked = config.CPU_FEATURES
    target = _enabled(hardware if asked is None else asked)
    if triple.startswith("x86_64"):
        return Host(triple, target & _enabled(hardware), 0)
    if "-apple-" in triple and asked is None:  # LLVM may list no features there, but all its chips have this one
        target |= {"dotprod"}
    # Only the kernel knows whether SVE is switched on, and at what length.
    return Host(triple, target, _sve_bytes() if "sve" in target else 0)


@functools.cache
def vector_path() -> VectorPath:
    return detect().choose(os.environ.get("NUMBAKERNELS_ISA", ""))


def has_masked_loads(dtype: np.dtype) -> bool:
    """Without them LLVM emits a branch for each lane. We use them for float32 and float64 alone."""
    return dtype.kind == "f" and dtype.itemsize > 2 and vector_path().isa in ("avx2", "avx512", "sve")


def has_masked_byte_loads() -> bool:
    return vector_path().isa in ("avx512", "sve")


def has_half_conversions() -> bool:
    """Whether the CPU converts float16. If it cannot, LLVM calls a library function that is not linked."""
    isa = vector_path().isa
    return isa in ("neon", "sve") or (isa != "generic" and "f16c" in detect().features)
