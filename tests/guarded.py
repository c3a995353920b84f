"""Runs every kernel on arrays that end, or begin, at a page that cannot be touched.

A stray access kills the process, so this runs as `python -m tests.guarded` under test_memory.py.
"""

import ctypes
import itertools
import mmap
import sys

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._runtime import memory, threads
from numbakernels._runtime.task import Task
from numbakernels.compat import ndimage

from . import reference
from .api.test_conv import ALGORITHMS
from .api.test_patches import check_adjoint, check_im2col
from .api.test_pool import check_pool
from .conftest import draw_candidates
from .support import assert_close, check_conv, numbers, pick, random_conv, random_pool, sample, seeded

libc = ctypes.CDLL(None)
libc.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def fenced(array, at_end, writable):
    """A copy flush with one of two unreadable fences. Each is wider than the array, so no stride steps over it."""
    room = -(-max(array.nbytes, 1) // mmap.PAGESIZE) * mmap.PAGESIZE
    block = np.frombuffer(mmap.mmap(-1, 5 * room), np.uint8)
    copy = np.ndarray(array.shape, array.dtype, block, 2 * room + (room - array.nbytes if at_end else 0))
    copy[...] = array
    assert libc.mprotect(block.ctypes.data, block.size, 0) == 0
    assert libc.mprotect(block.ctypes.data + 2 * room, room, mmap.PROT_READ | mmap.PROT_WRITE * writable) == 0
    return copy


def fence_every_task(monkeypatch, at_end, seen):
    """Inputs are read-only pages. The result and each worker's scratch start as NaN."""
    call = Task.__call__

    def fenced_call(task, count, x, y, weights=None, bias=None, residual=None, indices=None):
        seen.add(task.kernel.__name__)
        x, weights, bias, residual = (
            None if a is None else fenced(a, at_end, False) for a in (x, weights, bias, residual)
        )
        outputs = [None if a is None else fenced(a, at_end, True) for a in (y, indices)]
        outputs[0].reshape(-1).view(np.uint8)[:] = 0xFF
        status = call(task, 1, x, outputs[0], weights, bias, residual, outputs[1])
        for target, output in zip((y, indices), outputs, strict=True):
            if target is not None:
                target[...] = output
        return status

    def fenced_launch(task, job, items, count, useful, scratch_bytes, owners):
        scratch, job = fenced(np.full(scratch_bytes, 0xFF, np.uint8), at_end, True), np.frombuffer(job, np.int64)
        run = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(task)
        return sum(run(memory.address(job), item, item - 1, memory.address(scratch)) for item in range(items))

    monkeypatch.setattr(Task, "__call__", fenced_call)
    monkeypatch.setattr(threads, "launch", fenced_launch)


def exercise(rng, last):
    same, dtype, rank = np.asarray, pick(rng, "f4", "f4", "f8"), pick(rng, 1, 2, 2, 2, 3)
    for algorithm in ALGORITHMS:
        check_conv(*random_conv(rng, algorithm, dtype, rank), last, algorithm)
    for kind in ("max", "avg", "rms"):
        x, settings, windows = random_pool(rng, pick(rng, dtype, "i1"), rank)
        check_pool(
            rng,
            kind,
            x,
            settings | ({"return_indices": rng.random() < 0.2} if kind == "max" else {}),
            windows,
            last,
            same,
        )
    x = sample(rng, (2, pick(rng, 3, 37), 11, 19), dtype)
    check_pool(
        rng, "adaptive_avg", x, {"output_size": (1, 3)}, reference.adaptive_windows((11, 19), (1, 3)), last, same
    )
    check_im2col(rng, pick(rng, dtype, "i1"), last, same)
    check_adjoint(rng, dtype, last, same)
    size, plane = pick(rng, 2, 5, 30), x[0, 0]
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(plane, (size // 2, (size - 1) // 2), "wrap"), (size, size)
    )
    assert_close(ndimage.maximum_filter(plane, size, mode="wrap"), windows.max((2, 3)))
    assert_close(
        ndimage.minimum_filter(plane, footprint=np.eye(size), mode="wrap"), np.einsum("ijkk->ijk", windows).min(2)
    )


def exercise_padding_on_every_axis(rng, rank, last):
    """Whole vectors of channels, and runs of tiles clear of the edges, make kernels read the input in place."""
    channels, kernel = 2 * nk.info()["lanes"], (1, 3, 3)[-rank:]
    x, padding = sample(rng, (1, channels, *(2, 16, 200)[-rank:]), "f4"), [numbers(rng, 2, 1, 2) for _ in kernel]
    for algorithm in ALGORITHMS:
        groups = channels if algorithm == "depthwise" else 1
        settings = {"padding": padding, "groups": groups, "padding_mode": pick(rng, *reference.PAD_MODES)}
        check_conv(x, sample(rng, (channels, channels // groups, *kernel), "f4"), settings, last, algorithm)
    settings = {"stride": (1,) * rank, "padding": padding, "dilation": (1,) * rank}
    windows = reference.sliding_windows(x.shape[2:], (3,) * rank, **settings)
    check_pool(rng, pick(rng, "max", "avg"), x, settings | {"kernel_size": 3}, windows, last, np.asarray)


def main(at_end):
    seen = set()
    with pytest.MonkeyPatch.context() as monkeypatch:
        draw_candidates(monkeypatch)
        fence_every_task(monkeypatch, at_end, seen)
        for rng in seeded(80, at_end):
            exercise(rng, rng.random() < 0.5)
        for rng in seeded(3, at_end):
            for rank, last in itertools.product((1, 2, 3), (False, True)):
                exercise_padding_on_every_axis(rng, rank, last)
    print(*seen)


if __name__ == "__main__":
    main(sys.argv[1] == "end")
