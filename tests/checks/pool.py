import functools

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..support import arrange, assert_close, disguise, layout_of, pick, restore

inf, nan = np.inf, np.nan


def check_pool(rng, name, x, settings, windows, channels_last, wrap=None, **rules):
    kind, rank, indexed = name.removeprefix("adaptive_"), x.ndim - 2, settings.get("return_indices")
    given = (wrap or functools.partial(disguise, rng))(arrange(x, channels_last))
    call = functools.partial(
        getattr(nk, f"{name}_pool{rank}d"), given, **settings, **rules, layout=layout_of(rank, channels_last)
    )
    gives_floats = x.dtype.kind == "f" or kind in ("lp", "rms")
    if not gives_floats and any(not inside for axis in windows for inside, _ in axis):
        with pytest.raises(ValueError, match="window lies entirely outside the input"):
            call()
        return
    (values, indices), result = reference.pool(x, kind, windows, **rules), call()
    y, context = result[0] if indexed else result, (x.shape, settings, rules)
    assert y.dtype == (np.float64 if gives_floats and x.dtype.kind != "f" else x.dtype)
    assert_close(restore(y, channels_last), values, 1, 1e-300 if kind in ("max", "min") else None, context)
    if indexed:
        assert_close(restore(result[1], channels_last), indices, context=context)


def sprinkle(rng, x):
    """Sometimes add NaN and infinities, and return a policy."""
    if x.dtype.kind == "f" and rng.random() < 0.4:
        x[rng.random(x.shape) < pick(rng, 0.02, 0.6)] = nan
        x.flat[rng.integers(x.size, size=2)] = inf, -inf
    return {"nan_policy": pick(rng, "propagate", "propagate", "omit")}
