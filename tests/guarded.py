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
from benchmarks.cores import bound_program
from numbakernels._backends.host import HostProgram
from numbakernels._codegen.job import pointee, slots_of
from numbakernels._graph.schedule.linking import Linked
from numbakernels._runtime.executor import Executable, _run_in_numpy, array_at
from numbakernels._runtime.layout import PlacedStep, kernel_address, plain_slot
from numbakernels._runtime.program import Scratch, Task, Watch
from numbakernels._runtime.view import Buffer, View
from numbakernels._runtime.watch import WATCH_SLOTS

from . import reference
from .checks.attention import check_attention, check_batched_product, check_covariance, check_variance
from .checks.conv import ALGORITHMS, check_tiny_images
from .checks.conversion import check_mixed_convolution, check_other_operations
from .checks.gradients import check_a_shared_maximum, check_every_gradient, use_short_blocks
from .checks.grid_sampling import check_grid_sampling, check_wild_positions
from .checks.interpolation import check_interpolation
from .checks.patches import check_adjoint, check_im2col
from .checks.pool import check_pool
from .checks.quantized import (
    check_conversions,
    check_integer_sums,
    check_integer_winograd,
    check_quantized_layer,
    check_stencils_between_bytes,
)
from .checks.recurrence import check_recurrence
from .checks.size_classes import CALLS, check_shuffled_shapes
from .checks.special_kernels import check_special_kernels, preferring
from .checks.summation import check_banked_sums
from .checks.suppression import check_suppression
from .checks.transposed import check_transposed
from .checks.winograd_range import check_great_range, check_values_that_meet_only_zeros
from .checks.zeros import check_skipped_zeros
from .compat.kernels import check_every_kernel
from .conftest import draw_candidates, draw_tiles, poison
from .graph.graphs import MAKERS_FOR_ANY_SIZE, check_random_graph, force_bands
from .support import as_ohwi, assert_close, check_conv, numbers, pick, random_conv, random_pool, sample, seeded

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


def run_task(task, data_of, at_end):
    """Each region of scratch, which starts as NaN, and each table has fences of its own."""
    slots, owned, element = [], [], task.job.element
    for annotation, value in slots_of(task.job):
        if isinstance(value, Scratch):
            # One of the two runs zeroes as the executor does, or NaN would make Winograd mend its whole gradient.
            size, byte = value.elements * pointee(annotation, element).itemsize, 0 if value.zeroed and at_end else 0xFF
            value = fenced(np.full(size, byte, np.uint8), at_end, True)
        elif isinstance(value, Watch):
            value = fenced(np.zeros(WATCH_SLOTS, np.int64), at_end, False)
        elif isinstance(value, np.ndarray):
            value = fenced(value, at_end, False)
        owned.append(value)
        is_view = isinstance(value, View)
        slots.append(data_of(value.buffer) + value.offset if is_view else plain_slot(annotation, value, element))
    job, call = (
        fenced(np.array(slots), at_end, False),
        ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 3)(kernel_address(task)),
    )
    for item in range(task.items):
        call(job.ctypes.data, item, item - 1)


def as_bytes(array):
    """All the memory from the array's lowest element to its highest, and where its first element lies in that."""
    low, high = np.lib.array_utils.byte_bounds(array) if array.size else (array.ctypes.data,) * 2
    return np.frombuffer((ctypes.c_uint8 * (high - low)).from_address(low), np.uint8), array.ctypes.data - low


def fence_every_program(monkeypatch, at_end, seen):
    """Inputs and constants are read-only pages."""

    def run_network(executable, arrays):
        """Each step gets fenced copies of the arrays that it uses."""
        linked, image = executable.layout, executable.image
        for part in linked.parts:
            if isinstance(part, PlacedStep):
                _run_in_numpy(part, image, None, *arrays)
                continue
            layout, start = linked.programs[part.program].layout, linked.starts[part.program]
            own = Executable(layout, image[start : start + layout.tape.image.size])
            places = [(arrays[array - 1], image.item(offset)) for array, offset in part.operands]
            run_program(own, [(as_bytes(array)[0], as_bytes(array)[1] + offset) for array, offset in places])

    def run(executable, arrays, _):
        if isinstance(executable.layout, Linked):
            run_network(executable, arrays)
        else:
            run_program(executable, [None if array is None else as_bytes(array) for array in arrays])

    def run_program(executable, memories):
        program = bound_program(executable)
        roles = [("input", program.inputs), ("constant", len(program.constants)), ("output", len(program.outputs))]
        buffers = [Buffer(role, number) for role, count in roles for number in range(count)]
        originals = {
            buffer: each for buffer, each in zip([*buffers, Buffer("numbers", 0)], memories, strict=False) if each
        }
        originals |= {
            Buffer("temporary", i): (np.full(size, 0xFF, np.uint8), 0) for i, size in enumerate(program.temporaries)
        }
        copies = {
            buffer: fenced(data, at_end, buffer.role in ("output", "temporary"))
            for buffer, (data, _) in originals.items()
        }

        def data_of(buffer):
            return copies[buffer].ctypes.data + originals[buffer][1]

        def array_of(view):
            return array_at(data_of(view.buffer) + view.offset, view, None)

        for step in program.steps:
            if isinstance(step, Task):
                if step.condition and not array_of(step.condition).item():
                    continue
                seen.add(step.kernel.__name__)
                run_task(step, data_of, at_end)
            else:
                with np.errstate(all="ignore"):
                    step.function(*map(array_of, step.views))
        for buffer in buffers[-len(program.outputs) :]:
            originals[buffer][0][:] = copies[buffer]

    monkeypatch.setattr(Executable, "run", run)
    monkeypatch.setattr(HostProgram, "forget_steps", lambda program: None)


def exercise(rng, last):
    same, dtype, rank = np.asarray, pick(rng, "f4", "f4", "f8"), pick(rng, 1, 2, 2, 2, 3)
    for algorithm in ALGORITHMS + ["polyphase"] * (rng.random() < 0.3):
        x, weight, settings = random_conv(rng, algorithm, dtype, rank)
        x.flat[rng.integers(x.size)] = pick(rng, 1, np.nan)
        check_conv(x, pick(rng, weight, weight, as_ohwi(weight)), settings, last, algorithm)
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
    assert_close(nk.activate(x, "gelu"), reference.activate(x, "gelu"))
    values, indices = nk.max_pool2d(x, 2, return_indices=True)
    assert_close(nk.max_pool2d(nk.max_unpool2d(values + 9, indices, 2, output_size=x.shape), 2), values + 9)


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


def exercise_parts_of_a_gradient():
    """Many pixels under few weights are summed in parts."""
    x = np.ones((9, 3, 60, 61), "f4")
    assert (nk.grad.conv2d_weight(x, (3, 3, 1, 1), x) == x[:, 0].size).all()


def main(at_end):
    seen = set()
    with pytest.MonkeyPatch.context() as monkeypatch:
        poison(monkeypatch)
        fence_every_program(monkeypatch, at_end, seen)
        for rng, name in zip(seeded(len(CALLS), at_end, "shapes"), itertools.cycle(CALLS)):
            check_shuffled_shapes(rng, name, 5)
        draw_candidates(monkeypatch)
        for rng in seeded(80, at_end):
            exercise(rng, rng.random() < 0.5)
        for rng in seeded(3, at_end):
            for rank, last in itertools.product((1, 2, 3), (False, True)):
                exercise_padding_on_every_axis(rng, rank, last)
        for rng in seeded(12, at_end, "converted"):
            check_mixed_convolution(rng, pick(rng, *ALGORITHMS), rng.random() < 0.5)
        for rng, dtype in zip(seeded(4, at_end, "other"), itertools.cycle(["f2", "f4"])):
            check_other_operations(rng, dtype, rng.random() < 0.5)
        for rng in seeded(4, at_end, "long"):
            check_banked_sums(rng, rng.random() < 0.5)
        for rng in seeded(30, at_end, "great range"):
            check_great_range(rng, pick(rng, "winograd", "polyphase"), "f4", pick(rng, 1, 2, 3), rng.random() < 0.5)
        for rng in seeded(4, at_end, "exposed"):
            check_values_that_meet_only_zeros(rng, "f4", rng.random() < 0.5)
        for rng in seeded(20, at_end, "transposed"):
            check_transposed(rng, "f4", rng.random() < 0.5)
        for rng in seeded(40, at_end, "tiny"):
            with preferring(rng, pick(rng, "dot_products", "across_images", "direct_narrow", "direct")):
                check_tiny_images(rng, "f4", rng.random() < 0.5)
        for rng in seeded(20, at_end, "special"):
            check_special_kernels(rng, rng.random() < 0.5)
        for rng in seeded(16, at_end, "zeros"):
            check_skipped_zeros(rng, "f4", rng.random() < 0.5)
        for rng in seeded(20, at_end, "interpolation"):
            check_interpolation(rng, "f4", rng.random() < 0.5)
            check_suppression(rng)
        for rng in seeded(20, at_end, "recurrence"):
            check_recurrence(rng, "f4")
            pick(rng, check_attention, check_batched_product, check_covariance, check_variance)(rng, "f4")
            check_grid_sampling(rng, "f4", rng.random() < 0.5)
        for last in False, True:
            check_wild_positions(last)
        for rng in seeded(20, at_end, "networks"):
            check_random_graph(rng, "f4")
            with pytest.MonkeyPatch.context() as patch:
                force_bands(patch, rng)
                check_random_graph(rng, "f4", MAKERS_FOR_ANY_SIZE)
        for rng in seeded(20, at_end, "bytes"):
            check_integer_sums(rng, rng.random() < 0.5, rank=pick(rng, 1, 2, 2, 3))
            check_quantized_layer(rng, rng.random() < 0.5)
            check_integer_winograd(rng, rng.random() < 0.5)
            check_stencils_between_bytes(rng, rng.random() < 0.5)
            check_conversions(rng, "u1")
        for rng in seeded(8, at_end, "gradients"):
            check_every_gradient(rng, pick(rng, 1, 2, 2, 3), rng.random() < 0.5)
        for last in False, True:
            check_a_shared_maximum(last)
        exercise_parts_of_a_gradient()
        use_short_blocks(monkeypatch)
        for rng in seeded(2, at_end, "banked gradients"):
            check_every_gradient(rng, 2, rng.random() < 0.5)
        draw_tiles(monkeypatch)
        for rng in seeded(30, at_end, "filters"):
            check_every_kernel(rng)
    print(*seen)


if __name__ == "__main__":
    main(sys.argv[1] == "end")
