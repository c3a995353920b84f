"""The Numba types of pointers and vectors, and their LLVM counterparts."""

from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from .cpu import vector_path
from .numba_internals import RespelledVector

# What kernels write in annotations. Those of a job's fields also decide how the field is stored.
Pointer = Annotated[Any, "to elements"]
Work = Annotated[Any, "pointer to the work type"]
Table = Annotated[Any, "pointer to int64"]
Scalar = Annotated[Any, "of the work type"]
Leaf = Annotated[Any, "address of a function that is compiled apart"]
Constant = Annotated[int, "known when compiling"]
Vector = Annotated[Any, "of the work type, one register wide"]

SVE_GRANULE_BYTES = 16
_MAX_BLOCK = 16  # a larger square would not fit in the registers


class Element(NamedTuple):
    """Loads convert from `stored` to `work`, and stores convert back."""

    stored: np.dtype
    work: np.dtype

    @classmethod
    def of(cls, stored: Any, work: Any = None) -> "Element":
        return cls(np.dtype(stored), np.dtype(stored if work is None else work))

    @property
    def lanes(self) -> int:
        return vector_path().vector_bytes // self.work.itemsize

    @property
    def block(self) -> int:
        """Lanes in a shuffle. Scalable vectors have no constant shuffles, so SVE uses NEON's."""
        path = vector_path()
        width = SVE_GRANULE_BYTES if path.isa == "sve" else path.vector_bytes
        return min(width // self.work.itemsize, _MAX_BLOCK)

    def __str__(self) -> str:
        return str(self.work) if self.stored == self.work else f"{self.stored}_as_{self.work}"


class PointerType(types.CPointer):
    """Our own subclass, so that pointer arithmetic does not leak into other Numba code."""

    def __init__(self, element: Element) -> None:
        self.element = element
        super().__init__(numba.uint16 if element.stored == np.float16 else numba.from_dtype(element.stored))
        self.name = f"pointer_{element}"

    @property
    def key(self) -> Element:
        return self.element


class VectorType(types.Type):
    def __init__(self, dtype: np.dtype, lanes: int) -> None:
        self.element, self.lanes = Element.of(dtype), lanes
        super().__init__(name=f"{dtype}x{lanes}")


class ScalableVector(RespelledVector):
    """SVE's `<vscale x N x T>`, which llvmlite lacks."""

    def spelling(self) -> str:
        return f"<vscale x {self.count} x {self.element}>"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ScalableVector) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def get_abi_size(self, target_data: Any, context: Any = None) -> int:
        """Numba asks this of every variable, and LLVM aborts rather than answer for a scalable type."""
        return self.count * self.element.get_abi_size(target_data) * vector_path().vector_bytes // SVE_GRANULE_BYTES

    def wrap_constant_value(self, value: Any) -> Any:
        return value


def llvm_scalar(dtype: np.dtype) -> ir.Type:
    """A half travels as its bits."""
    if dtype.kind == "f" and dtype.itemsize > 2:
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)


def llvm_vector(scalar: ir.Type, lanes: int, fixed: bool = False) -> ir.VectorType:
    path = vector_path()
    if path.isa == "sve" and not fixed:
        return ScalableVector(scalar, lanes * SVE_GRANULE_BYTES // path.vector_bytes)
    return ir.VectorType(scalar, lanes)


def represent(numba_class: type, llvm_type: Callable[[Any], ir.Type]) -> None:
    """Tell Numba that a value whose type `kind` is of this class is one LLVM value of `llvm_type(kind)`."""
    register_model(numba_class)(lambda manager, kind: models.PrimitiveModel(manager, kind, llvm_type(kind)))


register_model(PointerType)(models.PointerModel)
represent(VectorType, lambda kind: llvm_vector(llvm_scalar(kind.element.work), kind.lanes))
TABLE = PointerType(Element.of(np.int64))
