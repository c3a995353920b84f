import numpy as np

import numbakernels as nk

from ..support import arrange, assert_close, check_conv, layout_of, sample


def check_banked_sums(rng, channels_last):
    """Random data in each kernel that banks, with infinity, which leaves no rounding error to keep."""
    for algorithm, inputs, outputs, kernel in (
        ("depthwise", 1, 9, (3, 97)),
        ("direct", 1900, 9, (3, 3)),
        ("direct", 1900, 21, (3, 3)),  # the widest tile of AVX2
        ("im2col", 1900, 9, (3, 3)),
    ):
        groups = outputs if algorithm == "depthwise" else 1
        x = sample(rng, (2, groups * inputs, kernel[0] + 2, kernel[1] + 4), "f4")
        x[0, 0, 0, 0] = np.inf
        check_conv(x, sample(rng, (outputs, inputs, *kernel), "f4"), {"groups": groups}, channels_last, algorithm)
    x, layout = sample(rng, (1, 3, 190, 190), "f4"), layout_of(2, channels_last)
    for given in (x, x.astype(">f4")):
        given = arrange(given, channels_last)
        assert_close(nk.adaptive_avg_pool2d(given, 1, layout=layout).ravel(), x.mean((2, 3), float).ravel(), 1)
        values, indices = nk.adaptive_max_pool2d(given, 1, True, layout=layout)
        assert_close(values.ravel(), x.max((2, 3)).ravel())
        assert_close(indices.ravel(), x.reshape(3, -1).argmax(1))
    image = arrange(x[..., :5, :37], channels_last)
    columns = nk.im2col(image, (3, 100), padding=(2, 99), layout=layout)
    assert_close(nk.col2im(columns, (5, 37), (3, 100), padding=(2, 99), layout=layout), 300.0 * image.astype(float))
