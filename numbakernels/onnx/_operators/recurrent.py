"""RNN, GRU and LSTM. One matrix product takes the input of all the steps, and a Recurrence does the rest."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._backends import backend_for
from ..._graph.numbers import pinned
from ..._graph.numpy_steps import are_known, numpy_step
from ..._operations.recurrence import CELLS, GRU, LSTM, RNN, GateFunction, RecurrenceArguments
from .common import chosen, like
from .indexing import check_lengths

_DIRECTIONS = {"forward": 1, "reverse": 1, "bidirectional": 2}
_USUAL_ACTIVATIONS = {RNN: ["Tanh"], GRU: ["Sigmoid", "Tanh"], LSTM: ["Sigmoid", "Tanh", "Tanh"]}
# The defaults of each activation's alpha and beta, if it takes them.
_DEFAULTS: dict[str, tuple[float, ...]] = {
    **dict.fromkeys(["relu", "tanh", "sigmoid", "softsign", "softplus"], ()),
    "leakyrelu": (0.01,),
    "thresholdedrelu": (1,),
    "elu": (1,),
    "affine": (1, 0),
    "scaledtanh": (1, 1),
    "hardsigmoid": (0.2, 0.5),
}


def _functions(names: Sequence[str], count: int, *alphas_and_betas: Sequence[float]) -> tuple[GateFunction, ...]:
    """Each activation takes the next alpha and beta, if it has a use for them."""
    given = list(map(iter, alphas_and_betas))
    functions = [
        GateFunction(name, *map(next, given, chosen("activations", name, _DEFAULTS))) for name in map(str.lower, names)
    ]
    if len(functions) < count:
        raise ValueError(f"activations must name {count} functions, got {len(functions)}.")
    return tuple(functions[:count])


def _check_shapes(**pairs: tuple[Any, tuple[int, ...]]) -> None:
    for name, (array, shape) in pairs.items():
        if array is not None and array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}.")


def _for_each_sequence(state: Any, shape: tuple[int, ...]) -> Any:
    """A model that was exported for one sequence may hold an initial state for one, which then serves them all."""
    if state is None or state.shape == shape or state.ndim != len(shape):
        return state
    fits = all(size in (1, wanted) for size, wanted in zip(state.shape, shape, strict=True))
    return np.broadcast_to(state, shape) if fits else state


@numpy_step
def _sequence_lens(lengths: np.ndarray, batch: int, steps: int) -> np.ndarray:
    check_lengths(lengths, batch, steps)
    return lengths.astype(np.int64)


def _joined_biases(biases: Any, keeps_last_apart: bool) -> tuple[Any, Any]:
    """The sum of the input's and the state's biases, which lie along axis 1, and the last gate's if it stays apart."""
    own, recalled = biases[:, 0], biases[:, 1]
    if not keeps_last_apart:
        return own + recalled, None
    return np.concatenate([own[:, :-1] + recalled[:, :-1], own[:, -1:]], 1), recalled[:, -1:]


def _layer(kind: int) -> Callable[..., Any]:
    gates, states, functions = CELLS[kind]

    def run(
        x: Any, w: Any, r: Any, bias: Any = None, lengths: Any = None,
        initial_h: Any = None, initial_c: Any = None, peepholes: Any = None,
        *,
        direction: str = "forward",
        activations: Sequence[str] = (),
        activation_alpha: Sequence[float] = (),
        activation_beta: Sequence[float] = (),
        clip: float = math.inf,
        hidden_size: int = 0,
        layout: int = 0,
        input_forget: int = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Any, ...]:  # fmt: skip
        def time_first(array: Any) -> Any:
            return array.swapaxes(0, 1) if layout and array is not None else array

        if (x.ndim, w.ndim, r.ndim) != (3, 3, 3):
            raise ValueError("X, W and R must have three axes.")
        ways, units = chosen("direction", direction, _DIRECTIONS), pinned(r.shape[2])
        if not units or (len(w), len(r), hidden_size or units) != (ways, ways, units):
            raise ValueError(f'the weights do not fit direction="{direction}" and hidden_size={hidden_size}.')
        (steps, batch, features), rows = time_first(x).shape, gates * units
        state = (batch, ways, units) if layout else (ways, batch, units)
        initial_h, initial_c = (_for_each_sequence(each, state) for each in (initial_h, initial_c))
        _check_shapes(W=(w, (ways, rows, features)), R=(r, (ways, rows, units)), B=(bias, (ways, 2 * rows)))
        _check_shapes(initial_h=(initial_h, state), initial_c=(initial_c, state), P=(peepholes, (ways, 3 * units)))
        if lengths is not None:
            lengths = _sequence_lens(lengths, *(pinned((batch, steps)) if are_known(lengths) else (batch, steps)))

        sums, cell_weights = x @ w.reshape(ways * rows, w.shape[2]).T, None
        if bias is not None:
            bias, cell_weights = _joined_biases(bias.reshape(ways, 2, gates, units), bool(linear_before_reset))
            sums = sums + bias.reshape(-1)
        operands = {
            "x": time_first(like(x, sums)),
            "weight": r.reshape(ways * rows, units),
            "cell_weights": cell_weights if peepholes is None else peepholes.reshape(ways, 3, units),
            "lengths": lengths,
            "initial_hidden": time_first(initial_h),
            "initial_cell": time_first(initial_c),
        }
        names = activations or _USUAL_ACTIVATIONS[kind] * ways
        own = _functions(names, ways * functions, activation_alpha, activation_beta)
        arguments = kind, ways, direction == "reverse", own, clip, bool(input_forget), bool(linear_before_reset)
        result = backend_for(*operands.values()).run(RecurrenceArguments, arguments, operands, None)
        y, last = result[states:], [result[number] for number in range(states)]
        return (y.swapaxes(0, 1), *last) if layout else (y.swapaxes(1, 2), *(each.swapaxes(0, 1) for each in last))

    return run


OPERATORS: dict[str, Callable[..., Any]] = {"RNN": _layer(RNN), "GRU": _layer(GRU), "LSTM": _layer(LSTM)}
