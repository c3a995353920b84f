"""No lane computes on what an earlier task left in the scratch. The CPU's own flag for subnormal operands tells."""

import ctypes
import platform
import struct

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._runtime import memory
from numbakernels._runtime.executor import Executable

from ..checks.conv import ALGORITHMS, check_tiny_images
from ..checks.gradients import check_every_gradient
from ..checks.special_kernels import check_special_kernels
from ..checks.transposed import check_transposed
from ..compat.kernels import check_every_kernel
from ..support import arrange, layout_of, pick, random_conv, sample, seeded

pytestmark = pytest.mark.skipif(
    (platform.machine(), platform.libc_ver()[0]) != ("x86_64", "glibc"), reason="reads MXCSR through glibc"
)


def met_a_subnormal():
    """Since the last time. MXCSR ends glibc's record of the floating-point environment."""
    libm, record = ctypes.CDLL("libm.so.6"), ctypes.create_string_buffer(32)
    libm.fegetenv(record)
    (status,) = struct.unpack_from("I", record, 28)
    struct.pack_into("I", record, 28, status & ~2)
    libm.fesetenv(record)
    return bool(status & 2)


@pytest.fixture
def culprits(monkeypatch, any_candidate):
    found, run = set(), Executable.run

    def watched(executable, arrays, _):
        met_a_subnormal()
        run(executable, arrays, 1)
        if met_a_subnormal():
            found.add(getattr(executable.layout.program.decision, "kernel", "packing"))

    monkeypatch.setattr(memory, "scratch", lambda size, workers=1: np.ones(size // 8 + 1, np.int64).view(np.uint8))
    monkeypatch.setattr(Executable, "run", watched)
    return found


def test_the_flag_works(culprits):
    nk.conv1d(np.full(4, 1e-40, "f4"), np.ones(2, "f4"))
    assert culprits


@pytest.mark.long
def test_no_kernel_computes_on_stale_scratch(culprits, channels_last):
    layout = layout_of(2, channels_last)
    for rng in seeded(25, channels_last):
        for algorithm in [*ALGORITHMS, "polyphase"]:
            x, weight, settings = random_conv(rng, algorithm, "f4", 2)
            settings = {name: settings[name] for name in settings.keys() & {"stride", "padding", "dilation", "groups"}}
            nk.conv2d(arrange(x, channels_last), weight, **settings, layout=layout, algorithm=algorithm)
        x = arrange(sample(rng, (1, pick(rng, 1, 3, 16, 37), 11, pick(rng, 7, 16, 21)), "f4"), channels_last)
        for pool in (nk.max_pool2d, nk.avg_pool2d, nk.adaptive_avg_pool2d, nk.adaptive_max_pool2d):
            pool(x, pick(rng, 2, 3), layout=layout)
        nk.col2im(nk.im2col(x, 2, layout=layout), x.shape[1:3] if channels_last else x.shape[2:], 2, layout=layout)
        nk.activate(x, "silu")
        nk.rms_pool2d(x, 2, layout=layout)
        check_tiny_images(rng, "f4", channels_last)
        check_transposed(rng, "f4", channels_last)
        check_special_kernels(rng, channels_last)
    for rng in seeded(8, channels_last):
        check_every_gradient(rng, 2, channels_last)
    assert not culprits


def test_nor_does_a_filter(culprits, any_tiles):
    for rng in seeded(20, "stale"):
        check_every_kernel(rng)
    assert not culprits
