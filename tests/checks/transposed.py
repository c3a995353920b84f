import functools

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..support import arrange, assert_close, disguise, layout_of, numbers, pick, restore, sample


def check_transposed(rng, dtype, channels_last):
    rank, groups = pick(rng, 1, 2, 2, 3), pick(rng, 1, 2)
    stride, dilation, kernel = numbers(rng, rank, 1, 3), numbers(rng, rank, 1, 3), numbers(rng, rank, 1, 4)
    x = sample(rng, (2, groups * pick(rng, 1, 5, 17), *numbers(rng, rank, 1, 7)), dtype)
    weight = sample(rng, (x.shape[1], pick(rng, 1, 3, 16), *kernel), dtype)
    if weight.dtype.kind == "f" and rng.random() < 0.3:
        weight.flat[rng.integers(weight.size)] = pick(rng, np.inf, np.nan)
    bias, padding = (
        pick(rng, None, sample(rng, groups * weight.shape[1], dtype)),
        [numbers(rng, 2, 0, 3) for _ in kernel],
    )
    args = (
        weight,
        bias,
        stride,
        padding,
        tuple(int(rng.integers(max(pair))) for pair in zip(stride, dilation, strict=True)),
        groups,
        dilation,
    )
    with np.errstate(invalid="ignore"):
        expected = reference.conv_transpose(x, *args)
    epilogue = {"activation": pick(rng, None, "relu", "tanh" if dtype[0] == "f" else None) if dtype != "c8" else None}
    residual = pick(rng, None, sample(rng, expected.shape, dtype))
    expected = reference.activate(expected if residual is None else expected + residual, epilogue["activation"])
    given = {"residual": None if residual is None else disguise(rng, arrange(residual, channels_last))}
    x, epilogue["layout"] = disguise(rng, arrange(x, channels_last)), layout_of(rank, channels_last)
    call = pick(
        rng,
        functools.partial(getattr(nk, f"conv_transpose{rank}d"), x, *args, **epilogue, **given),
        functools.partial(nk.ConvTransposePlan(*args, **epilogue), x, **given),
    )
    if expected.size:
        assert_close(restore(call(), channels_last), expected, 9, context=args[2:])
    else:
        with pytest.raises(ValueError, match="crops away"):
            call()
