"""Drop-ins for SciPy and scikit-image, in modules named after theirs. Neither library is needed."""

import typing as _typing

from .._api.submodules import lazy_submodules as _lazy_submodules

if _typing.TYPE_CHECKING:
    from . import ndimage as ndimage
    from . import signal as signal
    from . import skimage as skimage
else:
    __getattr__, __dir__ = _lazy_submodules(__name__, "ndimage", "signal", "skimage")
