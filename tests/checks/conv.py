import math

import numpy as np

from .. import reference
from ..support import check_conv, numbers, pick, random_windows, sample

ALGORITHMS = ["winograd", "direct", "im2col", "depthwise"]  # that take an undilated layer


def check_tiny_images(rng, dtype, channels_last, wrap=np.asarray):
    """Many of them, or a few that are one window each."""
    sizes, kernel, settings = random_windows(
        rng, rank := pick(rng, 1, 2, 2, 3), longest=3, kernel=numbers(rng, rank, 1, 3)
    )
    images, inputs, outputs = int(rng.integers(16, 150)), pick(rng, 1, 3, 8), pick(rng, 1, 8, 13)
    if rng.random() < 0.4:
        kernel, settings = sizes, {}
        images, inputs, outputs = pick(rng, 1, 3), pick(rng, 3, 70, 4500 // math.prod(sizes)), pick(rng, 1, 8, 37)
    x, weight = sample(rng, (images, inputs, *sizes), dtype), sample(rng, (outputs, inputs, *kernel), dtype)
    settings |= {"padding_mode": pick(rng, *reference.PAD_MODES), "bias": pick(rng, None, sample(rng, outputs, dtype))}
    settings["residual"] = pick(rng, None, sample(rng, reference.conv(x, weight, **settings).shape, dtype))
    check_conv(x, weight, settings | {"activation": pick(rng, None, "relu")}, channels_last, "direct", wrap)
