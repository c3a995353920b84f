import numpy as np

import numbakernels as nk

from .. import reference


def check_accuracy(name, dtype):
    """Within a few units in the last place. GELU's tail magnifies the rounding of x by its square."""
    limits = np.finfo(dtype)
    magnitudes = np.concatenate([np.linspace(0, 40, 4001), np.geomspace(limits.tiny, float(limits.max) / 2, 2000)])
    x = np.concatenate([magnitudes, -magnitudes]).astype(dtype)
    y, expected = nk.activate(x, name), reference.activate(x, name)
    units = 5 + 2 * np.clip(x.astype(float), -40, 0) ** 2 * (name == "gelu")
    assert y.dtype == dtype
    assert (
        np.abs(y - expected)
        <= units * limits.eps * np.abs(expected)
        + 1000 * float(limits.tiny) * (dtype != "f2")
        + limits.smallest_subnormal
    ).all()
