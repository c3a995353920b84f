"""A convolution's weights and bias, and the forms in which kernels read them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._algorithms.panels.plan import Packing
from .._operations import arguments
from .._operations.arrays import as_array, dense
from .._operations.problem import Convolution
from .complex import split_weight

Converter = Callable[[str, Any], Any]
Operand = np.ndarray | complex | None  # a Python number stays one, so that NumPy promotes it weakly


def as_operand(name: str, value: Any, convert: Converter = as_array) -> Operand:
    if type(value) is int:
        return arguments.integer(name, value, -(2**63), 2**63 - 1)
    return value if value is None or type(value) in (float, complex) else convert(name, value)


class Filter:
    """`weight` is OIHW, or has spatial axes only. A filter that `keeps` packed forms must own its arrays."""

    def __init__(self, weight: np.ndarray, bias: Operand, rank: int, keeps: bool = False) -> None:
        self.weight, self.bias, self.keeps = weight, bias, keeps
        self.shared = weight.ndim == rank
        self._forms: dict[tuple, Any] = {}

    @property
    def products(self) -> int:
        """In the sum for one output."""
        return self.weight.size // (1 if self.shared else len(self.weight))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_forms": {}}  # they are packed for this CPU

    @classmethod
    def checked(cls, weight: np.ndarray, bias: Operand, rank: int, weight_layout: Any, keeps: bool = False) -> "Filter":
        if weight.ndim not in (rank, rank + 2) or not weight.size:
            raise ValueError(
                f"weight needs {rank + 2} axes, or {rank} spatial ones, none empty, got shape {weight.shape}."
            )
        if arguments.one_of("weight_layout", weight_layout, ("OIHW", "HWIO")) == "HWIO" and weight.ndim > rank:
            weight = weight.transpose(rank + 1, rank, *range(rank))
        if bias is not None:
            check_bias(bias, () if weight.ndim == rank else weight.shape[:1])
        return cls(weight, bias, rank, keeps)

    def forms(
        self, problem: Convolution, packing: Packing, threads: int | None
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The packed weights and the bias."""

        def make() -> tuple[np.ndarray, np.ndarray | None]:
            weight, bias = self._real_arrays(problem)
            return packing.pack(weight, threads), bias

        return self.remember((packing.key, problem.work, problem.dtype.kind), make)

    def remember(self, key: tuple, make: Callable[[], Any]) -> Any:
        if not self.keeps or self.shared:  # a shared kernel's forms depend on the input's channels
            return make()
        if key not in self._forms:
            self._forms[key] = make()
        return self._forms[key]

    def _real_arrays(self, problem: Convolution) -> tuple[np.ndarray, np.ndarray | None]:
        weight, bias = self.weight, None if self.bias is None else np.asarray(self.bias)
        if self.shared:
            weight = np.broadcast_to(weight, (problem.groups, 1, *weight.shape))
            bias = None if bias is None else np.broadcast_to(bias, problem.groups)
        if problem.dtype.kind == "c":
            weight = split_weight(weight.astype(problem.dtype))
            bias = None if bias is None else bias.astype(problem.dtype).view(problem.work)
        return dense(weight, problem.work), None if bias is None else dense(bias, problem.work)


def check_bias(bias: Operand, shape: tuple[int, ...]) -> None:
    if (found := getattr(bias, "shape", ())) != shape:
        rule = f"have shape {shape}, one value per output channel" if shape else "be a scalar for a spatial weight"
        raise ValueError(f"bias must {rule}, got shape {found}.")
