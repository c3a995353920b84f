"""A convolution's weights and bias, and the forms in which kernels read them."""

from typing import Any

import numpy as np

from . import arguments
from .algorithms.panels import Packing
from .arrays import as_array, dense
from .complex import split_weight
from .problem import Convolution

Operand = np.ndarray | complex | None  # a Python number stays one, so that NumPy promotes it weakly


def as_operand(name: str, value: Any) -> Operand:
    if value is None:
        return None
    array = as_array(name, value)
    return value if type(value) in (int, float, complex) else array


class Filter:
    """`weight` is OIHW, or has spatial axes only. A filter that `keeps` packed forms must own its arrays."""

    def __init__(self, weight: np.ndarray, bias: Operand, rank: int, keeps: bool = False) -> None:
        self.weight, self.bias, self.keeps = weight, bias, keeps
        self.shared = weight.ndim == rank
        self._forms: dict[tuple, tuple[np.ndarray, np.ndarray | None]] = {}

    @classmethod
    def checked(cls, weight: Any, bias: Any, rank: int, weight_layout: Any, keeps: bool = False) -> "Filter":
        weight, bias = as_array("weight", weight), as_operand("bias", bias)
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
        key = packing.key, problem.work, problem.dtype.kind
        forms = self._forms.get(key)
        if forms is None:
            weight, bias = self._real_arrays(problem)
            forms = packing.pack(weight, threads), bias
            if self.keeps and not self.shared:  # a shared kernel's forms depend on the input's channels
                self._forms[key] = forms
        return forms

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
