"""Hands a view to a kernel as a batch of matrices, whatever its strides."""

from .._microkernels.shapes import Matrices
from .._runtime.program import Builder
from .._runtime.tables import lattice
from .._runtime.view import View


def aligned(builder: Builder, view: View) -> View:
    """The view, or an aligned copy of it. Only a constant can need one."""
    return view if view.aligned else builder.dense(view, view.dtype)


def matrices_of(view: View) -> Matrices:
    """The view must be aligned."""
    *batch, (_, row), (_, column) = zip(view.shape, (each // view.dtype.itemsize for each in view.strides), strict=True)
    return Matrices(view, lattice(*batch), row, column)
