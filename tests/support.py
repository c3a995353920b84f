"""Seeded cases and comparisons that the test files share."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import numpy as np

import numbakernels as nk

from . import reference

ROOT = Path(__file__).parent.parent
ROUNDS = int(os.environ.get("TEST_ROUNDS", "1"))  # multiplies the seeded cases
BOUNDS = {np.float16: 1e-3, np.float32: 2e-5, np.float64: 1e-12}
WINOGRAD_TILES = {
    (3, 3): (2, 4, 6), (4, 4): (3, 5), (5, 5): (2, 4), (7, 7): (2,),
    (1, 3): (2, 4, 6), (3, 1): (2, 4, 6), (1, 5): (2, 4, 6), (5, 1): (2, 4, 6), (1, 7): (2, 4), (7, 1): (2, 4),
}  # fmt: skip


def random_extents(rng, rank):
    """The most cells for each axis. Kernels take other paths inside an image than at its edges, so at every
    rank the last two axes can hold a whole Winograd tile between two others, and the last several vectors.
    """
    tiles = 3 * max(max(kernel) + max(tiles) - 1 for kernel, tiles in WINOGRAD_TILES.items())
    vectors = 3 * nk.info()["lanes"]
    if rank == 1:
        return (pick(rng, tiles, 20 * vectors),)
    return (5, *pick(rng, (9, 9), (tiles, tiles), (tiles, max(tiles, vectors))))[-rank:]


DISGUISES = (
    "fortran", "reversed", "backwards", "stepped", "cropped", "field", "big-endian", "unaligned", "read-only", "moved",
)  # fmt: skip


def seeded(count, *salt):
    for seed in range(count * ROUNDS):
        yield np.random.default_rng([seed, *repr(salt).encode()])


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def numbers(rng, count, low, high):
    return tuple(rng.integers(low, high + 1, count).tolist())


def sample(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    values = rng.standard_normal(shape)
    return (
        values > 0
        if dtype.kind == "b"
        else (values + 1j * rng.standard_normal(shape) if dtype.kind == "c" else values).astype(dtype)
    )


def layout_of(rank, channels_last):
    axes = "DHW"[-rank:]
    return f"N{axes}C" if channels_last else f"NC{axes}"


def arrange(x, channels_last):
    return np.moveaxis(x, 1, -1).copy() if channels_last else x


def restore(y, channels_last):
    return np.moveaxis(y, -1, 1) if channels_last else y


def as_ohwi(weight):
    """The same array, with its second axis last in memory."""
    return np.moveaxis(np.moveaxis(weight, 1, -1).copy(), -1, 1)


def disguise(rng, x):
    """The same values in some other kind of array."""
    kind = pick(rng, "plain", "plain", *DISGUISES)
    if kind == "cropped":
        return np.pad(x, 1)[(slice(1, -1),) * x.ndim] if x.ndim else x
    if kind == "field":
        records = np.zeros(x.shape, [("tag", "u1"), ("value", x.dtype)])
        records["value"] = x
        return records["value"]
    if kind == "unaligned":
        copy = np.ndarray(x.shape, x.dtype, np.empty(x.nbytes + 1, np.uint8), 1)
        copy[...] = x
        return copy
    if kind == "read-only":
        return np.broadcast_to(x, x.shape)
    return {
        "plain": lambda: x,
        "fortran": lambda: np.asfortranarray(x),
        "reversed": lambda: x[..., ::-1].copy()[..., ::-1],
        "backwards": lambda: x[::-1].copy()[::-1] if x.ndim < 3 else x[::-1, :, ::-1].copy()[::-1, :, ::-1],
        "stepped": lambda: np.repeat(x, 2, -1)[..., ::2],
        "big-endian": lambda: x.astype(x.dtype.newbyteorder(">")),
        "moved": lambda: as_ohwi(x) if x.ndim > 2 else x,
    }[kind]()


def assert_close(actual, expected, scale=0.0, bound=None, context=""):
    """Integers exactly; floats within the documented bound, with NaN and infinity in the same places."""
    assert actual.shape == expected.shape, context
    if actual.dtype.kind not in "fc":
        return np.testing.assert_array_equal(actual, expected, err_msg=str(context))
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=scale)
    tolerance = (bound or BOUNDS[actual.real.dtype.type]) * largest
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, err_msg=str(context))


def sum_scale(x, weight):
    """What a sum of these products comes to by chance."""
    rms = [
        np.sqrt(np.mean(np.abs(np.nan_to_num(a, posinf=0, neginf=0).astype(complex)) ** 2)) if a.size else 0
        for a in (x, weight)
    ]
    return np.sqrt(weight[0].size) * rms[0] * rms[1]


def random_windows(rng, rank, longest=None, kernel=None, plain=False):
    """Sizes, kernel and settings for which at least one window fits."""
    kernel = kernel or pick(
        rng, (1,) * rank, (3,) * rank, numbers(rng, rank, 1, 3), numbers(rng, rank, 1, 7 if rank < 3 else 4)
    )
    ones = (1,) * rank
    stride, dilation = (
        ones if plain else pick(rng, ones, ones, (2,) * rank, numbers(rng, rank, 1, 4)) for _ in range(2)
    )
    explicit = tuple(numbers(rng, 2, 0, pick(rng, 1, 3, 9 if rank < 3 else 2)) for _ in range(rank))
    padding = pick(rng, explicit, explicit, explicit, "valid", "same", "same_lower", "full")
    sizes = [int(rng.integers(1, most + 1)) for most in ((longest,) * rank if longest else random_extents(rng, rank))]
    pads = reference.pairs(padding, sizes, kernel, stride, dilation)
    sizes = tuple(max(n, d * (k - 1) + 1 - sum(p)) for n, k, d, p in zip(sizes, kernel, dilation, pads, strict=True))
    return sizes, kernel, {"stride": stride, "padding": padding, "dilation": dilation}


def random_conv(rng, algorithm, dtype, rank=2, kernel=None):
    """`x`, `weight` and the other arguments."""
    by_winograd = algorithm in ("winograd", "polyphase")
    if by_winograd and kernel is None:
        kernel = (
            pick(rng, (3,), (5,), (7,))
            if rank == 1
            else numbers(rng, rank - 2, 1, 3) + pick(rng, (3, 3), *WINOGRAD_TILES)
        )
    sizes, kernel, settings = random_windows(rng, rank, kernel=kernel, plain=by_winograd)
    is_strided = algorithm == "polyphase" and kernel[-2:] != (7, 7) and rng.random() < 0.4
    if is_strided:
        settings["stride"] = (*numbers(rng, rank - 1, 1, 2), pick(rng, 2, 2, 3))
        kernel = tuple(k * step - int(rng.integers(step)) for k, step in zip(kernel, settings["stride"], strict=True))
        sizes = tuple(max(n, k) for n, k in zip(sizes, kernel, strict=True))
    elif algorithm == "polyphase":
        settings["dilation"] = tuple(pick(rng, 2, 2, 3, 5 if rank < 3 else 2) for _ in kernel)
        sizes = tuple(max(n, d * k) for n, k, d in zip(sizes, kernel, settings["dilation"], strict=True))
    if algorithm == "depthwise":
        groups, inputs, outputs = pick(rng, 1, 3, 16, int(rng.integers(1, 100))), 1, pick(rng, 1, 1, 1, 2, 5)
    else:
        groups = 1 if is_strided else pick(rng, 1, 1, 2, 3)
        inputs, outputs = (
            pick(rng, 16, 64 // groups, int(rng.integers(1, 6)), int(rng.integers(1, 90))) for _ in range(2)
        )
    x, weight = (
        sample(rng, (pick(rng, 1, 1, 2, 3), groups * inputs, *sizes), dtype),
        sample(rng, (groups * outputs, inputs, *kernel), dtype),
    )
    settings |= {"groups": groups, "padding_mode": pick(rng, "zeros", "zeros", *reference.PAD_MODES)}
    if rng.random() < 0.4:
        settings["residual"] = sample(rng, reference.conv(x[:0], weight, **settings).shape[1:], dtype)[None].repeat(
            len(x), 0
        )
    if np.dtype(dtype).kind != "c":
        settings["activation"] = pick(rng, None, None, "relu", "relu6", (-1, 2))
    if np.dtype(dtype).kind == "f" and rng.random() < 0.3:
        settings["activation"] = pick(rng, *reference.FUNCTIONS, ("leaky_relu", -0.5))
    if by_winograd and kernel[-2:] == (7, 7) and settings.get("activation"):
        settings["activation"] = "relu"  # two bounds would make it decline
    return x, weight, settings | {"bias": pick(rng, None, sample(rng, len(weight), dtype))}


def check_conv(
    x, weight, settings, channels_last, algorithm="auto", wrap=lambda array: array, bound=None, expected=None
):
    """Run a channels-first case in either layout. `wrap` remakes each array, `out` included."""
    expected, rank = reference.conv(x, weight, **settings) if expected is None else expected, x.ndim - 2
    given = {
        name: wrap(arrange(value, channels_last and name == "residual")) if isinstance(value, np.ndarray) else value
        for name, value in settings.items()
    }
    function = getattr(nk, f"conv{rank}d")
    y = function(
        wrap(arrange(x, channels_last)),
        wrap(weight),
        **given,
        layout=layout_of(rank, channels_last),
        algorithm=algorithm,
    )
    context = x.shape, weight.shape, {name: getattr(value, "shape", value) for name, value in settings.items()}
    assert_close(restore(y, channels_last), expected, sum_scale(x, weight), bound, context)
    return y


def random_pool(rng, dtype, rank=2):
    """`x`, the arguments, and the reference's windows."""
    sizes, kernel, settings = random_windows(rng, rank)
    if rng.random() < 0.3:
        kernel, settings = (
            (pick(rng, 2, 3),) * rank,
            {"stride": numbers(rng, 1, 1, 2) * rank, "padding": "same", "dilation": (1,) * rank},
        )
    settings["ceil_mode"] = rng.random() < 0.4
    x = sample(rng, (pick(rng, 1, 2), pick(rng, 1, 3, 16, int(rng.integers(1, 80))), *sizes), dtype)
    windows = reference.sliding_windows(sizes, kernel, **settings)
    return x, settings | {"kernel_size": kernel}, windows


def copy_of_package(folder):
    return shutil.copytree(ROOT / "numbakernels", folder / "numbakernels", ignore=shutil.ignore_patterns("__pycache__"))


def run_examples(page, language):
    """Runs a page's blocks of code in order, in a folder of their own."""
    names = {"np": np, "nk": nk, "__name__": "manual"}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block in re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
            exec(block, names)


def run_python(source, *args, check=True, timeout=600, **environment):
    """In a new process, for what could crash or must start afresh."""
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, args)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=timeout, cwd=environment["PYTHONPATH"]
    )
    assert not check or result.returncode == 0, (
        f"exit {result.returncode}\n{result.stdout[-2000:]}\n{result.stderr[-4000:]}"
    )
    return result
