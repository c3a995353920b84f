"""Lowers im2col and col2im."""

from .._operations.dtypes import work_type
from .._operations.patches import Folding, Unfolding
from .choice import Lowering
from .rewrites import words


def lower_unfold(lowering: Lowering, unfolding: Unfolding) -> None:
    for place, (x, y) in enumerate(zip(words(lowering, unfolding.x), words(lowering, unfolding.y), strict=True)):
        size = y.dtype.itemsize
        lowering.add(unfolding._replace(x=x, y=y, fill=unfolding.fill[place * size : (place + 1) * size]))
    if unfolding.ones is not None:
        lowering.numpy(lambda ones: ones.fill(1), unfolding.ones)


def lower_fold(lowering: Lowering, folding: Folding) -> None:
    """The parts of complex numbers add up apart."""
    if folding.y.dtype.kind != "c":
        return lowering.add(folding)
    work = work_type(folding.y.dtype)
    sources = folding.x.pieces(work.newbyteorder(folding.x.dtype.byteorder))
    for x, y in zip(sources, folding.y.pieces(work), strict=True):
        lowering.add(folding._replace(x=x, y=y))
