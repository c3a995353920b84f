"""Fourier transforms, their windows and mel filters. A last axis of two holds the parts of a complex number."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.lib.stride_tricks import sliding_window_view

from ..._graph.numpy_steps import numpy_step
from .._types import cast, dtype_of
from .common import checked_shape, like


def _joined(x: np.ndarray) -> np.ndarray:
    if x.shape[-1] not in (1, 2):
        raise ValueError(f"the last axis must have one part or two, got {x.shape[-1]}.")
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _spectrum(signal: np.ndarray, length: int, axis: int, onesided: int) -> np.ndarray:
    y = np.fft.fft(signal, length, axis)
    return np.take(y, np.arange(length // 2 + 1), axis) if onesided else y


def _parts(y: np.ndarray) -> np.ndarray:
    return np.stack([y.real, y.imag], -1) if y.dtype.kind == "c" else y[..., None]


@numpy_step
def _dft(
    x: np.ndarray, length: Any = None, axis: Any = None, *, opset: int, inverse: int = 0, onesided: int = 0
) -> Any:
    axis = normalize_axis_index((-2 if opset >= 20 else 1) if axis is None else np.asarray(axis).item(), x.ndim)
    count = None if length is None else checked_shape([length.item()], x.dtype)[0]
    if inverse:
        return like(x, _parts((np.fft.irfft if onesided else np.fft.ifft)(_joined(x), count, axis)))
    return like(x, _parts(_spectrum(_joined(x), x.shape[axis] if count is None else count, axis, onesided)))


@numpy_step
def _stft(x: np.ndarray, step: np.ndarray, window: Any = None, length: Any = None, onesided: int = 1) -> np.ndarray:
    signal = x if x.ndim == 2 else _joined(x)
    count = len(window) if window is not None else signal.shape[1] if length is None else length.item()
    frames = sliding_window_view(signal, count, 1)[:, :: step.item()]
    return like(x, _parts(_spectrum(frames if window is None else frames * window, count, -1, onesided)))


def _cosine_window(size: Any, terms: tuple[float, ...], periodic: int = 1, output_datatype: int = 1) -> Any:
    (count,) = checked_shape([size.item()], float)
    angles = 2 * np.pi * np.arange(count) / (count if periodic else count - 1)
    return cast(sum(term * np.cos(number * angles) for number, term in enumerate(terms)), dtype_of(output_datatype))


def _hamming_window(size: Any, *, opset: int, alpha: float = 0.54, beta: float = 0.46, **attributes: int) -> Any:
    return _cosine_window(size, (alpha, -beta) if opset >= 29 else (25 / 46, -21 / 46), **attributes)


def _mel_filters(bands: Any, length: Any, rate: Any, lowest: Any, highest: Any, output_datatype: int = 1) -> Any:
    """As in ONNX Runtime, the triangles' corners lie on whole bins, and the last is a step below the highest edge."""
    bins, count = checked_shape([length.item() // 2 + 1, bands.item()], float)
    edges = np.array([lowest.item(), highest.item()])
    if not (rate.item() > 0 and all(0 <= edge * (length.item() + 1) / rate.item() < bins for edge in edges)):
        raise ValueError(f"the edges must lie from 0 to half the sample rate of {rate.item()}, got {edges}.")
    first, last = 2595 * np.log10(1 + edges / 700)
    mels = np.linspace(first, last, count + 2, endpoint=False)
    corners = np.floor((length.item() + 1) * 700 * (10 ** (mels / 2595) - 1) / rate.item())
    places, (left, peak, right) = np.arange(bins)[:, None], (corners[:-2], corners[1:-1], corners[2:])
    slopes = np.where(places < peak, (places - left) / (peak - left), (right - places) / (right - peak))
    return cast(np.where(places == peak, 1, np.maximum(slopes, 0)), dtype_of(output_datatype))


OPERATORS: dict[str, Callable[..., Any]] = {
    "DFT": _dft,
    "STFT": _stft,
    "HannWindow": lambda size, **attributes: _cosine_window(size, (0.5, -0.5), **attributes),
    "HammingWindow": _hamming_window,
    "BlackmanWindow": lambda size, **attributes: _cosine_window(size, (0.42, -0.5, 0.08), **attributes),
    "MelWeightMatrix": _mel_filters,
}
