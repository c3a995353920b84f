import numpy as np

import numbakernels as nk

from .. import reference
from ..support import arrange, assert_close, layout_of, numbers, pick, restore, sample

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def random_case(rng, dtype):
    rank = pick(rng, 1, 2, 2, 3)
    longest = {1: pick(rng, 9, 700), 2: 30, 3: 6}[rank]
    x = sample(rng, (pick(rng, 1, 2), pick(rng, 1, 3, 16, 37), *numbers(rng, rank, 2, longest)), dtype)
    factors = tuple(pick(rng, 2, 2, 1, 0.5, 1.7, 3.3) for _ in range(rank))
    settings = pick(rng, {"scale_factor": factors}, {"size": numbers(rng, rank, 1, pick(rng, 3, 3 * longest))})
    if rng.random() < 0.25:
        return x, settings
    mode = pick(rng, LINEAR[rank], "bicubic") if rank == 2 else LINEAR[rank]
    return x, settings | {"mode": mode, "align_corners": rng.random() < 0.3, "antialias": rng.random() < 0.4}


def check_interpolation(rng, dtype, channels_last, wrap=np.asarray):
    x, settings = random_case(rng, dtype)
    factors, mode, blends = settings.get("scale_factor"), settings.get("mode", "nearest"), "mode" in settings
    sizes = settings.get("size") or [int(size * factor) for size, factor in zip(x.shape[2:], factors, strict=True)]
    y = nk.interpolate(wrap(arrange(x, channels_last)), **settings, layout=layout_of(x.ndim - 2, channels_last))
    expected = reference.interpolate(x, sizes, mode, settings.get("align_corners"), factors, settings.get("antialias"))
    assert y.dtype == (float if blends and x.dtype.kind != "f" else x.dtype)
    assert_close(restore(y, channels_last), expected, bound=None if blends else 1e-300, context=(x.shape, settings))
