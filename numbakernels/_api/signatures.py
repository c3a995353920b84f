"""The type aliases that the public signatures use."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
ValuesAndIndices: TypeAlias = tuple[Array, NDArray[np.int64]]
PerAxis: TypeAlias = int | Sequence[int]
OutputSize: TypeAlias = int | Sequence[int | None] | None
Padding: TypeAlias = int | str | Sequence[int | Sequence[int]]
Activation: TypeAlias = str | tuple[float | str, float] | None
