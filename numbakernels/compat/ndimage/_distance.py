"""The exact Euclidean distance transform of `scipy.ndimage`."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.dtypes import FLOAT64
from ..._operations.filters import DistanceTransform
from .._calls import drop_in
from .._parameters import DISTANCES
from .._recipe import Recipe
from ._arguments import for_each_axis

Sampling = tuple[float, ...]
_SPACINGS = 1e-90, 1e90  # the kernel works with their cubes


def _outside(ndim: int) -> tuple[int, ...]:
    """The cell from which SciPy measures in an image without any background."""
    return -1, *(0,) * (ndim - 1)


def _measure_if_without_background(sampling: Sampling, y: np.ndarray) -> None:
    if np.isinf(y.flat[0]):
        grid: Any = np.indices(y.shape, sparse=True)
        axes = zip(grid, _outside(y.ndim), sampling, strict=True)
        np.sqrt(sum(np.square((places - start) * spacing) for places, start, spacing in axes), y)


@drop_in
def _nearest(x: np.ndarray, sampling: Sampling) -> Any:
    recipe = Recipe(x, FLOAT64)
    recipe.add(DistanceTransform(sampling, True, recipe.x, recipe.y))
    return recipe


def _indices(x: np.ndarray, sampling: Sampling) -> np.ndarray:
    indices = np.empty((x.ndim, *x.shape), np.int32)
    if x.all():
        indices.T[...] = _outside(x.ndim)
        return indices
    flat = _nearest(x, sampling).astype(np.min_scalar_type(x.size))
    for axis in reversed(range(x.ndim)):  # `np.unravel_index` would take longer than the transform
        earlier = flat // x.shape[axis]
        indices[axis], flat = flat - earlier * x.shape[axis], earlier
    return indices


def _delivered(wanted: list[tuple[Any, Any]]) -> Any:
    """Each result goes into its array if it has one, and is returned otherwise."""
    pairs = [(compute(), target) for compute, target in wanted]
    returned = []
    for result, target in pairs:
        if isinstance(target, np.ndarray):
            target[...] = result
        else:
            returned.append(result)
    return tuple(returned) if len(returned) > 1 else next(iter(returned), None)


def _check_target(name: str, target: Any, is_wanted: bool, shape: tuple[int, ...], kind: type) -> None:
    if not isinstance(target, np.ndarray):
        return
    if not is_wanted:
        raise RuntimeError(f"return_{name} must be True if {name} is supplied")
    if target.shape != shape:
        raise RuntimeError(f"{name} array has wrong shape: it must be {shape}")
    if target.dtype.type is not kind:
        raise RuntimeError(f"{name} array must be {kind.__name__}")
    if not target.flags.writeable:
        raise ValueError(f"{name} array is read-only.")


def _transform(
    image: Any, sampling: Any, return_distances: bool, return_indices: bool, distances: Any, indices: Any
) -> Any:
    x = np.atleast_1d(np.asarray(image))
    if x.dtype.kind not in "biufc":
        raise TypeError(f"input must hold numbers, got dtype {x.dtype}.")
    spacings = tuple(map(float, for_each_axis(1 if sampling is None else sampling, x.ndim)))
    if not all(_SPACINGS[0] <= spacing <= _SPACINGS[1] for spacing in spacings):
        raise ValueError(f"sampling must lie from {_SPACINGS[0]} to {_SPACINGS[1]}, got {sampling}.")
    if not return_distances and not return_indices:
        raise RuntimeError("at least one of return_distances/return_indices must be True")
    _check_target("distances", distances, return_distances, x.shape, np.float64)
    _check_target("indices", indices, return_indices, (x.ndim, *x.shape), np.int32)
    if return_indices or isinstance(distances, np.ndarray):
        wanted: list[tuple[Any, Any]] = []
        if return_distances:
            wanted.append((functools.partial(distance_transform_edt, x, spacings), distances))
        if return_indices:
            wanted.append((functools.partial(_indices, x, spacings), indices))
        return functools.partial(_delivered, wanted)
    recipe = Recipe(x, FLOAT64)
    recipe.add(DistanceTransform(spacings, False, recipe.x, recipe.y))
    recipe.numpy(_measure_if_without_background, spacings, recipe.y)
    return recipe


@drop_in
@documented(DISTANCES)
def distance_transform_edt(
    input: ArrayLike,
    sampling: Any = None,
    return_distances: bool = True,
    return_indices: bool = False,
    distances: np.ndarray | None = None,
    indices: np.ndarray | None = None,
) -> np.ndarray | tuple[np.ndarray, np.ndarray] | None:
    """The exact Euclidean distance from each cell to the nearest one that is 0.

    Returns
    -------
    ndarray, tuple or None
        The distances and then the indices, as far as they are wanted and have no array to go into.

    Examples
    --------
    >>> nk.compat.ndimage.distance_transform_edt([[0, 1], [1, 1]], sampling=(3, 4))
    array([[0., 4.],
           [3., 5.]])
    """
    return _transform(input, sampling, return_distances, return_indices, distances, indices)
