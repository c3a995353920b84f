"""Matplotlib is an extra."""

from typing import Any


def subplots(owner: str, *grid: int, **settings: Any) -> Any:
    try:
        from matplotlib import pyplot
    except ImportError:
        raise ImportError(f"{owner}.plot needs matplotlib. Install the extra numbakernels[plot].") from None
    return pyplot.subplots(*grid, layout="constrained", **settings)
