"""Lowers im2col and col2im."""

from .._operations.dtypes import work_type
from .._operations.patches import Folding, Unfolding
from .choice import Lowering
from .rewrites import pieces, read_densely, words, written_densely


def lower_unfold(lowering: Lowering, unfolding: Unfolding) -> None:
    planar = unfolding.geometry.planar
    for place, (x, target) in enumerate(zip(words(lowering, unfolding.x), words(lowering, unfolding.y), strict=True)):
        size, x = target.dtype.itemsize, read_densely(lowering, x, target.dtype, planar)
        with written_densely(lowering, target, target.dtype, planar, True) as y:
            lowering.add(unfolding._replace(x=x, y=y, fill=unfolding.fill[place * size :][:size]))
    if unfolding.ones is not None:
        lowering.numpy(lambda ones: ones.fill(1), unfolding.ones)


def lower_fold(lowering: Lowering, folding: Folding) -> None:
    """The parts of complex numbers add up apart."""
    parts, planar, work = [(folding.x, folding.y)], folding.geometry.planar, work_type(folding.y.dtype)
    if folding.y.dtype.kind == "c":
        sources = pieces(folding.x, work.newbyteorder(folding.x.dtype.byteorder))
        parts = list(zip(sources, pieces(folding.y, work), strict=True))
    for x, target in parts:
        x = read_densely(lowering, x, work, planar, True)
        with written_densely(lowering, target, work, planar) as y:
            lowering.add(folding._replace(x=x, y=y))
