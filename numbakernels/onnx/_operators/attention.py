"""Attention and rotary embeddings. Four axes are (batch, heads, sequence, features), unless stated otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.norms import softmax
from ..._graph.numpy_steps import numpy_step
from .._types import cast
from .common import chosen, like

_TAKES_DECAY_AND_BETA = {
    "linear": (False, False),
    "gated": (True, False),
    "delta": (False, True),
    "gated_delta": (True, True),
}


def _split(x: Any, heads: int) -> Any:
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads)


def _with_heads(x: np.ndarray, heads: int) -> np.ndarray:
    return x if x.ndim == 4 else _split(x, heads).swapaxes(1, 2)


def _of_rank(ndim: int, y: np.ndarray) -> np.ndarray:
    batch, heads, length, features = y.shape
    return y if ndim == 4 else y.swapaxes(1, 2).reshape(batch, length, heads * features)


@numpy_step
def _bias(mask: np.ndarray, keys: np.ndarray, *, dtype: np.dtype) -> np.ndarray:
    """What the mask adds to the scores. If it is shorter than the keys, those beyond its end are hidden."""
    bias = (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask).astype(dtype)
    return np.pad(bias, [(0, 0)] * (mask.ndim - 1) + [(0, keys.shape[2] - mask.shape[-1])], constant_values=-np.inf)


@numpy_step
def _within_reach(
    queries: np.ndarray, keys: np.ndarray, past: Any, key_counts: Any, *, behind: int, ahead: int
) -> np.ndarray:
    """Which keys each query sees. A negative reach has no limit."""
    places, length = np.arange(keys.shape[2]), queries.shape[2]
    ends = keys.shape[2] if key_counts is None else key_counts.reshape(-1, 1, 1, 1)
    first_query = past.shape[2] if past is not None else 0 if key_counts is None else ends - length
    leads = places - (first_query + np.arange(length)[:, None])
    return (places < ends) & ((behind < 0) | (-behind <= leads)) & ((ahead < 0) | (leads <= ahead))


def _for_each_query_head(x: Any, heads: int) -> Any:
    batch, own, *rest = x.shape
    if own == heads:
        return x
    return np.broadcast_to(x[:, :, None], (batch, own, heads // own, *rest)).reshape(batch, heads, *rest)


def _attention(
    query: np.ndarray,
    key: np.ndarray,
    value: np.ndarray,
    mask: Any = None,
    past_key: Any = None,
    past_value: Any = None,
    key_counts: Any = None,
    *,
    outputs: int,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: int = 1,
) -> tuple[np.ndarray, ...]:
    q, k, v = _with_heads(query, q_num_heads), _with_heads(key, kv_num_heads), _with_heads(value, kv_num_heads)
    if past_key is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    keys, values = (_for_each_query_head(each, q.shape[1]) for each in (k, v))
    products = (q * (q.shape[3] ** -0.5 if scale is None else scale)) @ keys.mT
    scores = capped = softcap * np.tanh(products / softcap) if softcap > 0 else products

    is_seen, reach = np.ones(1, bool), {"behind": left_window_size, "ahead": 0 if is_causal else right_window_size}
    if mask is not None:
        bias = _bias(mask, k, dtype=products.dtype)
        scores, is_seen = scores + bias, bias != -np.inf
    if key_counts is not None or max(reach.values()) >= 0:
        is_near = _within_reach(q, k, past_key, key_counts, **reach)
        scores, is_seen = np.where(is_near, scores, -np.inf), is_seen & is_near

    def or_zeros(rows: Any) -> Any:
        """A query that sees no key gets zeros."""
        all_see_the_first = mask is None and key_counts is None and left_window_size < 0
        return rows if all_see_the_first else np.where(is_seen.any(-1, keepdims=True), rows, 0)

    shares = softmax(scores, -1) if scores.size else scores
    y = _of_rank(query.ndim, like(query, or_zeros(shares @ values)))
    return (y, k, v, (products, capped, scores, or_zeros(shares))[qk_matmul_output_mode])[:outputs]


@numpy_step
def _recurrence(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, state: np.ndarray, decay: Any, beta: Any, *, keeps_states: bool
) -> tuple[np.ndarray, ...]:
    """The axes are (batch, sequence, heads, features). Each head's state is a matrix that maps keys to values."""
    y = np.empty((*q.shape[:3], v.shape[3]), q.dtype)
    states = np.empty((len(q), q.shape[1] if keeps_states else 0, *state.shape[1:]), state.dtype)
    for time in range(q.shape[1]):
        key, update = k[:, time, :, None], v[:, time, :, None]
        if decay is not None:
            state = state * np.exp(decay[:, time, :, :, None])
        if beta is not None:
            update = beta[:, time, :, None, None] * (update - key @ state)
        state = state + key.mT * update
        queries = q[:, time].reshape(*state.shape[:2], q.shape[2] // state.shape[1], q.shape[3])
        y[:, time] = (queries @ state).reshape(y[:, time].shape)
        if keeps_states:
            states[:, time] = state
    return y, state, states


def _linear_attention(
    query: Any,
    key: Any,
    value: Any,
    state: Any = None,
    decay: Any = None,
    beta: Any = None,
    *,
    outputs: int,
    types: list[np.dtype],
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    update_rule: str = "gated_delta",
    scale: float = 0,
    chunk_size: int = 0,
) -> tuple[Any, ...]:
    if chosen("update_rule", update_rule, _TAKES_DECAY_AND_BETA) != (decay is not None, beta is not None):
        raise ValueError(f'decay and beta do not fit update_rule="{update_rule}".')
    heads = v_num_heads or kv_num_heads
    q, k, v = _split(query, q_num_heads), _split(key, kv_num_heads), _split(value, heads)
    if v_num_heads:
        q, k = (np.repeat(each, heads // kv_num_heads, 2) for each in (q, k))
    first = np.zeros((len(q), heads, k.shape[3], v.shape[3]), v.dtype) if state is None else state
    decay = None if decay is None else _split(decay, heads)
    y, *states = _recurrence(q * (scale or q.shape[3] ** -0.5), k, v, first, decay, beta, keeps_states=outputs > 2)
    state_type = types[0] if state is None else types[3]
    return y.reshape(*y.shape[:2], y.shape[2] * y.shape[3]), *(cast(each, state_type) for each in states)


@numpy_step
def _rotary_embedding(
    x: np.ndarray, cos: np.ndarray, sin: np.ndarray, positions: Any = None,
    interleaved: int = 0, num_heads: int = 0, rotary_embedding_dim: int = 0,
) -> np.ndarray:  # fmt: skip
    y = _with_heads(x, num_heads).copy()
    half = (rotary_embedding_dim or y.shape[3]) // 2
    cos, sin = ((each if positions is None else each[positions])[:, None, :, :half] for each in (cos, sin))
    turned = y[..., : 2 * half]
    real, imaginary = (turned[..., ::2], turned[..., 1::2]) if interleaved else np.split(turned, 2, -1)
    real[:], imaginary[:] = cos * real - sin * imaginary, sin * real + cos * imaginary
    return _of_rank(x.ndim, y)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Attention": _attention,
    "LinearAttention": _linear_attention,
    "RotaryEmbedding": _rotary_embedding,
}
