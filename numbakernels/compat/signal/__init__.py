"""Convolutions and filters, as in `scipy.signal`. Any other name of that module is SciPy's own."""

from .._namespace import with_scipys_names as _with_scipys_names
from ._convolution import convolve, convolve2d, correlate, correlate2d
from ._median import medfilt, medfilt2d
from ._spectral import fftconvolve, oaconvolve
from ._wiener import wiener

__all__ = [
    "convolve",
    "convolve2d",
    "correlate",
    "correlate2d",
    "fftconvolve",
    "medfilt",
    "medfilt2d",
    "oaconvolve",
    "wiener",
]
__getattr__, __dir__ = _with_scipys_names("signal", __all__)
