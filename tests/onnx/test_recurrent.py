"""RNN, GRU and LSTM as steps of a network. `families.py` compares their attributes with ONNX Runtime."""

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._backends.host import HostProgram

from ..checks.onnx_models import model_of
from ..checks.recurrence import GATES, USUAL, through_time
from ..support import assert_close, sample
from .nodes import Node
from .support import run

UNITS, FEATURES = 20, 6
SHAPES = (5, 3), (1, 1), (9, 1), (40, 2), (1, 7), (33, 50)


def weights_of(rng, kind, dtype="f4"):
    rows = GATES[kind] * UNITS
    shapes = {"w": (2, rows, FEATURES), "r": (2, rows, UNITS), "b": (2, 2 * rows)}
    return {name: sample(rng, shape, dtype) / 5 for name, shape in shapes.items()}


def check(results, kind, x, w, r, b, lengths=None, h=None, c=None, peepholes=None, **settings):
    own, recalled = np.split(b.astype(float), 2, 1)
    sums = x.astype(float) @ np.concatenate(w).T + own.ravel()
    expected = through_time(
        kind, sums, r, recalled, lengths, h, c, peepholes, "bidirectional", 2 * USUAL[kind], **settings
    )
    for result, wanted in zip(results, expected, strict=True):
        assert result.dtype == x.dtype
        assert_close(result, wanted, 1)


def network_of(kind, weights, more_inputs="", operands="", before=""):
    results = ["y", "h", "c"][: 2 + (kind == "LSTM")]
    body = f'{before} {", ".join(results)} = {kind}<direction = "bidirectional">(x, w, r, b{operands})'
    outputs = ", ".join(f"float[{'?, ' * (name == 'y')}?, ?, ?] {name}" for name in results)
    return nk.onnx.load(model_of(body, f"float[T, N, {FEATURES}] x{more_inputs}", outputs, **weights))


@pytest.mark.parametrize("kind", GATES)
def test_one_trace_serves_any_length_and_batch(kind):
    rng = np.random.default_rng(0)
    network = network_of(kind, weights := weights_of(rng, kind))
    for shape in SHAPES:
        x = sample(rng, (*shape, FEATURES), "f4")
        check(network(x), kind, x, **weights)
    assert len(network._traces) == 1
    rows = nk.explain(network, x).rows
    assert "recurrence" in [row.label for row in rows] and not any(row.in_numpy for row in rows)


def test_constant_weights_are_packed_once(monkeypatch):
    rng, packed, add_constants = np.random.default_rng(0), [], HostProgram.add_constants

    def counting(program, *arguments):
        packed.append(program.decision.kernel)
        add_constants(program, *arguments)

    monkeypatch.setattr(HostProgram, "add_constants", counting)
    network = network_of("LSTM", weights_of(rng, "LSTM"))
    for shape in SHAPES:
        network(sample(rng, (*shape, FEATURES), "f4"))
    assert packed.count("recurrence") == 1


def test_fed_lengths_and_states_that_are_broadcast_to_the_batch():
    rng, weights = np.random.default_rng(0), weights_of(np.random.default_rng(1), "LSTM")
    constants = {"state": sample(rng, (2, 1, UNITS), "f4"), "one": np.array([1])}
    before = "n = Shape<start = 1, end = 2>(x) s = Concat<axis = 0>(one, n, one) first = Expand(state, s)"
    network = network_of("LSTM", weights | constants, ", int32[N] lengths", ", lengths, first, first", before)
    for steps, batch in (5, 3), (9, 4), (2, 6):
        x, lengths = sample(rng, (steps, batch, FEATURES), "f4"), rng.integers(0, steps + 1, batch, "i4")
        first = constants["state"].repeat(batch, 1)
        check(network(x, lengths), "LSTM", x, **weights, lengths=lengths, h=first, c=first)
    assert len(network._traces) == 1
    for wrong in -1, steps + 1:
        with pytest.raises(ValueError, match="sequence_lens must be 6 numbers from 0 to 2"):
            network(x, np.full(batch, wrong, "i4"))


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.long)])
@pytest.mark.parametrize(("kind", "settings"), [("LSTM", {}), ("GRU", {"linear_before_reset": 1})])
def test_fed_weights_may_change_between_calls(kind, settings, dtype):
    rng, network = np.random.default_rng(0), None
    for _ in range(2):
        shapes = [(2, 3, UNITS), (2, 3, UNITS), (2, 3 * UNITS)][: 3 if kind == "LSTM" else 1]
        x, others = sample(rng, (4, 3, FEATURES), dtype), [sample(rng, shape, dtype) for shape in shapes]
        inputs = x, *weights_of(rng, kind, dtype).values(), None, *others
        node = Node(kind, inputs, {"direction": "bidirectional", **settings}, outputs=2 + (kind == "LSTM"))
        network = network or nk.onnx.load(node.model(None))
        check(network(**node.feeds(None)), kind, *inputs, **settings)


@pytest.mark.parametrize("shape", [(0, 3), (3, 0)])
def test_no_steps_or_no_sequences(shape):
    weights, x = weights_of(np.random.default_rng(0), "LSTM"), np.ones((*shape, FEATURES), "f4")
    check(network_of("LSTM", weights)(x), "LSTM", x, **weights)


@pytest.mark.parametrize(
    ("position", "shape", "message"),
    [
        (0, (3, 2), "three axes"),
        (1, (1, 8, 4), r"W must have shape \(1, 8, 5\)"),
        (2, (1, 6, 2), "R must"),
        (3, (1, 8), "B must"),
        (5, (1, 2, 2), "initial_h must"),
        (6, (2, 3, 2), "initial_c must"),
        (7, (1, 4), "P must"),
    ],
)
def test_a_wrong_shape_is_refused(position, shape, message):
    shapes = {0: (4, 3, 5), 1: (1, 8, 5), 2: (1, 8, 2), position: shape}
    with pytest.raises(ValueError, match=message):
        run("LSTM", *(np.ones(shapes[i], "f4") if i in shapes else None for i in range(8)))


def test_one_initial_state_serves_a_batch():
    x, w, r, state = (
        sample(np.random.default_rng(0), shape, "f4") for shape in [(4, 3, 5), (1, 8, 5), (1, 8, 2), (1, 1, 2)]
    )
    shared, repeated = (run("LSTM", x, w, r, None, None, each, each) for each in (state, state.repeat(3, 1)))
    np.testing.assert_array_equal(shared, repeated)


def test_too_few_activations_are_refused():
    with pytest.raises(ValueError, match="must name 2 functions, got 1"):
        run("GRU", np.ones((1, 1, 1), "f4"), *[np.ones((1, 3, 1), "f4")] * 2, activations=["Relu"])
