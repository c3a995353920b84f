"""Drop-in replacements for parts of SciPy, NumPy, scikit-image, Astropy and ONNX Runtime.

The modules are named after theirs. They do not need those libraries, other than NumPy.
"""

import typing as _typing

from .._api.submodules import lazy_submodules as _lazy_submodules
from ._patch import patch, unpatch

if _typing.TYPE_CHECKING:
    from . import astropy as astropy
    from . import ndimage as ndimage
    from . import numpy as numpy
    from . import onnxruntime as onnxruntime
    from . import signal as signal
    from . import skimage as skimage
else:
    __getattr__, __dir__ = _lazy_submodules(__name__, "astropy", "ndimage", "numpy", "onnxruntime", "signal", "skimage")

__all__ = ["patch", "unpatch"]
