"""Random operators. As in ONNX Runtime, a seed fixes the sequence of draws, and each call takes the next ones."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from ..._graph.numpy_steps import numpy_step
from .._types import cast, dtype_of
from .common import checked_shape, like


@numpy_step
def _draw(_: Any, *shape: int, method: Callable[..., np.ndarray]) -> np.ndarray:
    """The unused argument is a traced array. It makes the draw a step of every call, rather than a constant."""
    return method(size=shape)


def _drawn(distribution: str, shape: Any, seed: float | None, any_traced: Any) -> Any:
    generator = np.random.default_rng(None if seed is None else np.float64(seed).view(np.uint64))
    return _draw(any_traced, *checked_shape(shape, float), method=getattr(generator, distribution))


def _normal(*, any_traced: Any, shape: Any, dtype: int = 1, seed: Any = None, mean: float = 0, scale: float = 1) -> Any:
    return cast(_drawn("normal", shape, seed, any_traced) * scale + mean, dtype_of(dtype))


def _uniform(*, any_traced: Any, shape: Any, dtype: int = 1, seed: Any = None, low: float = 0, high: float = 1) -> Any:
    return cast(_drawn("uniform", shape, seed, any_traced) * (high - low) + low, dtype_of(dtype))


def _like_input(operator: Callable[..., Any]) -> Callable[..., Any]:
    def run(x: Any, *, any_traced: Any, types: list[np.dtype], dtype: int = 0, **attributes: Any) -> Any:
        draw = functools.partial(operator, any_traced=any_traced, shape=x.shape, **attributes)
        return draw(dtype=dtype) if dtype else cast(draw(dtype=TensorProto.DOUBLE), types[0])

    return run


def _bernoulli(x: Any, *, any_traced: Any, types: list[np.dtype], dtype: int = 0, seed: Any = None) -> Any:
    return cast(_drawn("uniform", x.shape, seed, any_traced) < x, dtype_of(dtype) if dtype else types[0])


@numpy_step
def _classes(logits: np.ndarray, draws: np.ndarray) -> np.ndarray:
    totals = np.cumsum(np.exp(logits - logits.max(1, keepdims=True)), 1, float)
    places = [np.searchsorted(row, each * row[-1], "right") for row, each in zip(totals, draws, strict=True)]
    return np.array(places, np.int64).reshape(draws.shape)


def _multinomial(logits: Any, *, any_traced: Any, dtype: int = 6, sample_size: int = 1, seed: Any = None) -> Any:
    return cast(_classes(logits, _drawn("uniform", (len(logits), sample_size), seed, any_traced)), dtype_of(dtype))


def _dropout(
    x: Any, ratio: Any = None, training_mode: Any = None, *, opset: int, any_traced: Any, seed: Any = None
) -> Any:
    """Before opset 10 the mask has the type of the data."""
    share = 0.5 if ratio is None else np.asarray(ratio).item()
    if training_mode is None or not training_mode or not share:
        return x, np.broadcast_to(np.ones((), bool if opset >= 10 else x.dtype), x.shape)
    if not 0 < share < 1:
        raise ValueError(f"ratio must be at least 0 and below 1, got {share}.")
    mask = _drawn("uniform", x.shape, seed, any_traced) >= share
    return x * like(x, mask) / (1 - share), mask


OPERATORS: dict[str, Callable[..., Any]] = {
    "RandomNormal": _normal,
    "RandomUniform": _uniform,
    "RandomNormalLike": _like_input(_normal),
    "RandomUniformLike": _like_input(_uniform),
    "Bernoulli": _bernoulli,
    "Multinomial": _multinomial,
    "Dropout": _dropout,
}
