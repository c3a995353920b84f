"""Drop-in replacements for parts of SciPy, NumPy, scikit-image, Astropy and ONNX Runtime.

The modules are named after theirs. They do not need those libraries, other than NumPy.
"""

import typing as _typing

from .._api.lazy_names import lazy_names as _lazy_names

if _typing.TYPE_CHECKING:
    from . import astropy as astropy
    from . import ndimage as ndimage
    from . import numpy as numpy
    from . import onnxruntime as onnxruntime
    from . import signal as signal
    from . import skimage as skimage
    from ._patch import patch, unpatch
else:
    __getattr__, __dir__ = _lazy_names(
        __name__, ["astropy", "ndimage", "numpy", "onnxruntime", "signal", "skimage"], {"._patch": "patch unpatch"}
    )

__all__ = ["patch", "unpatch"]
