"""The table from ATen's operators to NumPy-style code. Each function has its operator's parameters and defaults."""

from collections.abc import Callable
from typing import Any

import torch

from . import activations, arithmetic, layers, norms, views

aten = torch.ops.aten
OPERATORS: dict[Any, Callable[..., Any]] = (
    views.OPERATORS | arithmetic.OPERATORS | activations.OPERATORS | layers.OPERATORS | norms.OPERATORS
)
VIEW_LIKE = set(views.OPERATORS)
HEAVY = {*layers.OPERATORS, *norms.OPERATORS}  # a region that has none of these is not worth its call
LIMITS = layers.LIMITS | arithmetic.LIMITS  # whether we take these positional arguments, with fake tensors among them
WANTS_USED = layers.WANTS_USED  # these are told which of their results are used
# The dtypes that an operator has besides its one float type.
WITH_OTHER_DTYPES: dict[Any, set[torch.dtype]] = {
    **{each: {torch.int64} for each in layers.WITH_INDICES},
    aten.native_dropout_backward.default: {torch.bool},
}
