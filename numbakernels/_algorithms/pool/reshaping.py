"""Reshapes a pool into an equivalent one whose axes suit the kernels better."""

from ..._operations.geometry import Axis, Geometry
from ..._operations.pooling import Pooling


def as_one_row(pool: Pooling) -> Pooling:
    """Flattens the image of a global pool into one row, if its strides allow it."""
    axes, cells = pool.geometry.axes, pool.geometry.taps
    shape = *pool.x.shape[:-3], 1, 1, cells
    if any((axis.out, axis.kernel, axis.dilation, axis.before) != (1, axis.size, 1, 0) for axis in axes):
        return pool
    geometry = pool.geometry._replace(depth=Axis(), height=Axis(), width=Axis(cells, 1, cells))
    return pool._replace(geometry=geometry, x=pool.x.reshaped(shape)) if pool.x.can_reshape(shape) else pool


def as_one_image(pool: Pooling) -> Pooling:
    """Treats a planar batch as one image with more channels, if its strides allow it, to fill vectors and items."""
    geometry, planes = pool.geometry, pool.geometry.images * pool.geometry.channels
    views = {name: view for name in ("x", "y", "indices") if (view := getattr(pool, name))}
    shapes = {name: (planes, *view.shape[-3:]) for name, view in views.items()}
    if not geometry.planar or not planes or not all(view.can_reshape(shapes[name]) for name, view in views.items()):
        return pool
    return pool._replace(
        geometry=geometry._replace(images=1, channels=planes, out_channels=planes),
        **{name: view.reshaped(shapes[name]) for name, view in views.items()},
    )


def as_one_plane(pool: Pooling) -> Pooling | None:
    """Treats the 1-D channels of one image as the rows of a plane, so that a stencil's tile takes several at once."""
    geometry, rows = pool.geometry, pool.geometry.channels
    if not geometry.planar or geometry.axes[:2] != (Axis(), Axis()) or geometry.images != 1 or rows <= 1:
        return None
    x, y = (view.reshaped((1, 1, rows, view.shape[-1])) for view in (pool.x, pool.y))
    return pool._replace(geometry=Geometry.of(1, 1, 1, True, (Axis(rows, rows), geometry.width)), x=x, y=y)
