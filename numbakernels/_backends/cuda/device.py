"""Chooses between a real GPU and Numba's simulator."""

import importlib
from typing import TYPE_CHECKING

import numba

from ..._operations.arguments import UnsupportedError

if TYPE_CHECKING:
    from . import hardware as device
else:
    try:
        device = importlib.import_module(".simulator" if numba.config.ENABLE_CUDASIM else ".hardware", __package__)
    except ImportError as error:
        raise UnsupportedError(f"GPU arrays need the extra numbakernels[cuda] ({error}).") from None

__all__ = ["device"]
