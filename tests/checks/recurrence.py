"""Recurrent layers by ONNX's equations, one sequence at a time in float64, and a check of the kernel without ONNX."""

import numpy as np

import numbakernels as nk
from numbakernels._backends import host
from numbakernels._operations.recurrence import GateFunction, RecurrenceArguments

from ..support import assert_close, disguise, pick, sample

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
ALPHA, BETA = 0.25, 0.625
FUNCTIONS = {
    "sigmoid": lambda x: np.exp(-np.logaddexp(-x, 0)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.maximum(x, 0) + ALPHA * np.expm1(np.minimum(x, 0)),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + abs(x)),
    "leakyrelu": lambda x: np.maximum(x, ALPHA * x),
    "thresholdedrelu": lambda x: np.where(x > ALPHA, x, 0),
    "affine": lambda x: ALPHA * x + BETA,
    "scaledtanh": lambda x: ALPHA * np.tanh(BETA * x),
    "hardsigmoid": lambda x: np.clip(ALPHA * x + BETA, 0, 1),
}


def _step(kind, x, r, bias, peepholes, h, c, functions, clip=np.inf, input_forget=0, linear_before_reset=0):
    def gate(sums, number=0):
        return functions[number](np.clip(sums, -clip, clip))

    recalled = r @ h + bias
    sums = x + recalled
    if kind == "RNN":
        return gate(sums[0]), c
    if kind == "GRU":
        z, reset = gate(sums[:2])
        new = gate(x[2] + (reset * recalled[2] if linear_before_reset else r[2] @ (reset * h) + bias[2]), 1)
        return (1 - z) * new + z * h, c
    i = gate(sums[0] + peepholes[0] * c)
    c = (1 - i if input_forget else gate(sums[2] + peepholes[2] * c)) * c + i * gate(sums[3], 1)
    return gate(sums[1] + peepholes[1] * c) * functions[2](c), c


def through_time(kind, x, r, bias, lengths, h, c, peepholes, direction, names, **settings):
    """ONNX's outputs. `x` has met its weights and its bias, so `bias` is the state's alone."""
    (steps, batch, _), (ways, _, units), gates = x.shape, r.shape, GATES[kind]
    bias, peepholes, h, c = (
        np.zeros(shape) if given is None else given.astype(float).reshape(shape)
        for given, shape in zip(
            (bias, peepholes, h, c), [(ways, gates, units), (ways, 3, units), *[(ways, batch, units)] * 2], strict=True
        )
    )
    x, r = x.astype(float).reshape(steps, batch, ways, gates, units), r.astype(float).reshape(ways, gates, units, units)
    y, last = np.zeros((steps, ways, batch, units)), np.zeros((2, ways, batch, units))
    for way, row in np.ndindex(ways, batch):
        functions = [FUNCTIONS[name] for name in np.reshape(names, (ways, -1))[way]]
        times, state = range(steps if lengths is None else lengths[row]), (h[way, row], c[way, row])
        for time in reversed(times) if way or direction == "reverse" else times:
            state = _step(kind, x[time, row, way], r[way], bias[way], peepholes[way], *state, functions, **settings)
            y[time, way, row], last[:, way, row] = state[0], state
    return [y, *last[: 1 + (kind == "LSTM")]]


def run_kernel(kind, x, r, cell_weights=None, lengths=None, h=None, c=None, *, direction="forward", names, **settings):
    functions = tuple(GateFunction(name, ALPHA, BETA) for name in names)
    arguments = RecurrenceArguments(list(GATES).index(kind), len(r), direction == "reverse", functions, **settings)
    operands = {"x": x, "weight": r.reshape(-1, r.shape[2]), "cell_weights": cell_weights, "lengths": lengths}
    result = host.run(RecurrenceArguments, tuple(arguments), operands | {"initial_hidden": h, "initial_cell": c}, None)
    states = len(result) - len(x)
    return [result[states:].swapaxes(1, 2), *result[:states].swapaxes(1, 2)]


def check_recurrence(rng, dtype, units=None):
    """Functions without bounds get a clip, and the one with a jump is left out, so that rounding errors stay small."""

    def maybe(*shape):
        return disguise(rng, sample(rng, shape, dtype)) if rng.random() < 0.6 else None

    kind, direction = pick(rng, *GATES), pick(rng, "forward", "reverse", "bidirectional")
    ways, lanes = 1 + (direction == "bidirectional"), nk.info()["lanes"]
    units = units or int(rng.integers(1, pick(rng, 4, 2 * lanes, 9 * lanes)))
    steps, batch = pick(rng, 1, 2, 5), pick(rng, 1, 1, 2, 7, 19, 53 if units < lanes else 3)
    x = sample(rng, (steps, batch, ways * GATES[kind] * units), dtype)
    r = sample(rng, (ways, GATES[kind] * units, units), dtype) / (2 * units**0.5)
    names, settings = USUAL[kind] * ways, {}
    if rng.random() < 0.5:
        names = [pick(rng, *sorted(FUNCTIONS.keys() - {"thresholdedrelu"})) for _ in names]
        settings["clip"] = 0.875
    lengths, h = pick(rng, None, rng.integers(0, steps + 1, batch)), maybe(ways, batch, units)
    c = bias = peepholes = cell_weights = None
    if kind == "LSTM":
        c, peepholes, settings["input_forget"] = maybe(ways, batch, units), maybe(ways, 3, units), rng.random() < 0.3
        cell_weights = peepholes
    if kind == "GRU" and rng.random() < 0.5:
        settings["linear_before_reset"], cell_weights = True, maybe(ways, 1, units)
        bias = None if cell_weights is None else np.pad(cell_weights, ((0, 0), (2, 0), (0, 0)))
    expected = through_time(kind, x, r, bias, lengths, h, c, peepholes, direction, names, **settings)
    given = disguise(rng, x), disguise(rng, r), cell_weights, lengths, h, c
    actual = run_kernel(kind, *given, direction=direction, names=names, **settings)
    for result, wanted in zip(actual, expected, strict=True):
        assert result.dtype == dtype
        assert_close(result, wanted, 1, context=(kind, direction, x.shape, units, names, settings))
