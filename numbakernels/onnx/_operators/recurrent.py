"""RNN, GRU and LSTM. Each has a cell function for one time step, and they share the loop over directions and time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._graph.numpy_steps import numpy_step
from .common import chosen
from .indexing import check_lengths, reverse_sequence

_States = tuple[np.ndarray, ...]  # the hidden state, and an LSTM's cell state
_Functions = Sequence[Callable[[np.ndarray], np.ndarray]]

_RUNS_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
# Each function comes with the defaults of its alpha and beta, if it takes them.
_ACTIVATIONS: dict[str, tuple[Callable[..., np.ndarray], tuple[float, ...]]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "leakyrelu": (lambda alpha, x: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: np.where(x > alpha, x, 0), (1,)),
    "elu": (lambda alpha, x: np.where(x < 0, alpha * np.expm1(x), x), (1,)),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1, 0)),
    "scaledtanh": (lambda alpha, beta, x: alpha * np.tanh(beta * x), (1, 1)),
    "hardsigmoid": (lambda alpha, beta, x: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
}


def _functions(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> _Functions:
    """Each activation takes the next alpha and beta, if it has a use for them."""
    functions, given = [], (iter(alphas), iter(betas))
    for name in names:
        function, defaults = chosen("activations", name.lower(), _ACTIVATIONS)
        functions.append(functools.partial(function, *map(next, given, defaults)))
    return functions


def _rnn_cell(x: np.ndarray, states: _States, r: np.ndarray, bias: np.ndarray, functions: _Functions, clip: Any) -> Any:
    return (functions[0](clip(x + states[0] @ r.T + bias)),)


def _gru_cell(
    x: np.ndarray, states: _States, r: np.ndarray, bias: np.ndarray, functions: _Functions, clip: Any,
    linear_before_reset: int = 0,
) -> _States:  # fmt: skip
    (hidden,), (gate, activation), cut = states, functions, 2 * r.shape[1]
    update, reset = np.split(gate(clip(x[:, :cut] + hidden @ r[:cut].T + bias[:cut])), 2, 1)
    if linear_before_reset:
        recalled = reset * (hidden @ r[cut:].T + bias[cut:])
    else:
        recalled = (reset * hidden) @ r[cut:].T + bias[cut:]
    return ((1 - update) * activation(clip(x[:, cut:] + recalled)) + update * hidden,)


def _lstm_cell(
    x: np.ndarray, states: _States, r: np.ndarray, bias: np.ndarray, functions: _Functions, clip: Any,
    peepholes: Any = None, input_forget: int = 0,
) -> _States:  # fmt: skip
    (hidden, cell), (gate, cell_activation, output_activation) = states, functions
    sums = np.split(x + hidden @ r.T + bias, 4, 1)  # of the input, output and forget gates, and of the new cell

    def gated(number: int, cell: np.ndarray) -> np.ndarray:
        return gate(clip(sums[number] if peepholes is None else sums[number] + np.split(peepholes, 3)[number] * cell))

    admitted = gated(0, cell)
    cell = (1 - admitted if input_forget else gated(2, cell)) * cell + admitted * cell_activation(clip(sums[3]))
    return gated(1, cell) * output_activation(cell), cell


def _through_time(step: Callable[..., _States], x: np.ndarray, states: _States, lengths: np.ndarray) -> _States:
    """The hidden state at every step, then the final states. Steps past a sequence's end are 0, as in ONNX Runtime."""
    y = np.zeros((len(x), *states[0].shape), x.dtype)
    for time in range(lengths.max(initial=0)):
        is_live = (time < lengths)[:, None]
        states = tuple(np.where(is_live, new, old) for new, old in zip(step(x[time], states), states, strict=True))
        y[time] = np.where(is_live, states[0], 0)
    return y, *(np.where(lengths[:, None] > 0, state, 0) for state in states)


def _layer(name: str, cell: Callable[..., _States], default_activations: list[str], state_count: int) -> Any:
    def run(
        x: np.ndarray,
        w: np.ndarray,
        r: np.ndarray,
        bias: Any = None,
        lengths: Any = None,
        *states_and_peepholes: Any,
        direction: str = "forward",
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        clip: float = np.inf,
        hidden_size: int = 0,
        layout: int = 0,
        **cell_attributes: int,
    ) -> _States:
        def time_first(array: np.ndarray) -> np.ndarray:
            return array.swapaxes(0, 1) if layout else array

        backwards, each = chosen("direction", direction, _RUNS_BACKWARDS), len(default_activations)
        functions = _functions(activations or default_activations * 2, activation_alpha, activation_beta)
        if (len(w), len(r), hidden_size or r.shape[2]) != (len(backwards), len(backwards), r.shape[2]):
            raise ValueError(f'the weights do not fit direction="{direction}" and hidden_size={hidden_size}.')
        steps, batch, _ = (x := time_first(x)).shape
        check_lengths(lengths := np.full(batch, steps) if lengths is None else lengths, batch, steps)
        given = [*states_and_peepholes, None, None, None]
        zeros = np.zeros((len(w), batch, r.shape[2]), x.dtype)
        states = [zeros if state is None else time_first(state) for state in given[:state_count]]
        biases = np.zeros((len(w), 2, w.shape[1]), x.dtype) if bias is None else bias.reshape(len(w), 2, w.shape[1])
        results = []
        for way, is_backwards in enumerate(backwards):
            step = functools.partial(
                cell,
                r=r[way],
                bias=biases[way, 1],
                functions=functions[way * each :][:each],
                clip=lambda sums: sums if clip == np.inf else np.clip(sums, -clip, clip),
                **({} if given[2] is None else {"peepholes": given[2][way]}),
                **cell_attributes,
            )
            inputs = np.tensordot(reverse_sequence(x, lengths) if is_backwards else x, w[way].T, 1) + biases[way, 0]
            y, *last = _through_time(step, inputs, tuple(state[way] for state in states), lengths)
            results.append((reverse_sequence(y, lengths) if is_backwards else y, *last))
        y, *last = map(np.stack, zip(*results, strict=True))
        return y.transpose(2, 1, 0, 3) if layout else y.swapaxes(0, 1), *map(time_first, last)

    run.__name__ = name
    return numpy_step(run)


OPERATORS: dict[str, Callable[..., Any]] = {
    "RNN": _layer("rnn", _rnn_cell, ["Tanh"], 1),
    "GRU": _layer("gru", _gru_cell, ["Sigmoid", "Tanh"], 1),
    "LSTM": _layer("lstm", _lstm_cell, ["Sigmoid", "Tanh", "Tanh"], 2),
}
