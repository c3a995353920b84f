"""Writes, views and memory order, beside the undecorated function."""

import contextlib
import operator

import numpy as np
import pytest

import numbakernels as nk

from ..support import disguise, pick, seeded

X = np.float32(np.arange(24).reshape(2, 3, 4) * 7 % 11)


def check(function, make_arguments=lambda: [X.copy()]):
    """The results and the arguments must end up the same. It gives the reason if the function runs uncompiled."""
    ours, theirs, network = make_arguments(), make_arguments(), nk.compile(function)
    for _ in range(2):
        results, expected = network(*ours), function(*theirs)
        for actual, wanted in zip([*results, *ours], [*expected, *theirs], strict=True):
            np.testing.assert_array_equal(actual, wanted, strict=True)
    return nk.explain(network, *ours).uncompiled


WRITES = {
    "operator": lambda y: operator.iadd(y, 2),
    "operator in another dtype": lambda y: operator.imul(y, np.float64(3)),
    "item": lambda y: operator.setitem(y, (..., 0), 5),
    "items by a mask": lambda y: operator.setitem(y, y > 4, -1),
    "overlapping items": lambda y: operator.setitem(y, slice(None, None, -1), y),
    "out": lambda y: np.maximum(y, 3, out=y),
    "out by position": lambda y: np.clip(y, 2, 6, y),
    "out of a method": lambda y: (y + 1).cumsum(0, None, y),
    "out of concatenate": lambda y: np.concatenate([y[1:] * 2, y[:1] + 0], 0, y),
    "out of a reduction": lambda y: np.sum(np.stack([y, y]).astype("i1") * 9, 0, out=y),
    "out that broadcasts": lambda y: np.add(1, 2, out=y),
    "out with where": lambda y: np.negative(y, out=y, where=y > 3),
    "two outs": lambda y: np.divmod(y + 1, 3, out=(y, y * 1)),
    "at": lambda y: np.add.at(y, [0, 0], 1),
    "copyto": lambda y: np.copyto(y, 0, where=y < 5),
    "put": lambda y: np.put(y, [0, -1], [8, 9]),
    "putmask": lambda y: np.putmask(y, y > 4, y * 2),
    "place": lambda y: np.place(y, y > 4, [1, 2]),
    "put_along_axis": lambda y: np.put_along_axis(y, y.argmax(0, keepdims=True), -3, 0),
    "sort": lambda y: y.sort(0),
    "fill": lambda y: y.fill(y.max()),
    "layer": lambda y: nk.activate(y - 4, "relu", out=y),
}
SURE_VIEWS = [
    lambda y: y,
    lambda y: y.T,
    lambda y: y[::-1],
    lambda y: y[..., ::2],
    lambda y: y[-1] if y.ndim > 1 else y[None],
    lambda y: np.moveaxis(y, 0, -1),
    lambda y: np.array_split(y, 2, -1)[0],
    lambda y: y.reshape(*y.shape[:-1], -1, 2 - y.shape[-1] % 2),
    lambda y: y.astype(y.dtype, copy=False).conj(),
]
POSSIBLE_VIEWS = [
    lambda y: y.reshape(-1),
    lambda y: y.ravel(),
    lambda y: y.ravel("K"),
    lambda y: y.reshape(-1, order="F"),
    lambda y: y.reshape(1, -1, order="A"),
    lambda y: y.astype(y.dtype, "C", copy=False),
    lambda y: y.real,
    lambda y: y.view(),
    np.atleast_3d,
]
COPIES = [lambda y: y + 1, lambda y: y.copy(), lambda y: y.flatten(), lambda y: y[[0, -1]], lambda y: np.clip(y, 0, 9)]


@pytest.mark.parametrize("name", WRITES)
def test_a_write_reaches_every_view_and_the_caller(name):
    def function(x):
        y = x * 2
        before, other = y + 0, y[1].T
        WRITES[name](y[:, ::-1].swapaxes(0, 2)[1:])
        WRITES[name](x[0])
        return y, before, other

    assert check(function) is None


def random_program(rng, views):
    steps = [
        (pick(rng, *pick(rng, views, views, COPIES, list(WRITES.values()))), rng.integers(1000))
        for _ in range(rng.integers(2, 10))
    ]

    def function(*arrays):
        arrays = list(arrays)
        for step, number in steps:
            result = step(arrays[number % len(arrays)])
            arrays += [] if step in WRITES.values() else [result]
        return arrays

    return function


def test_random_writes_through_views_are_compiled():
    for rng in seeded(60):
        assert check(random_program(rng, SURE_VIEWS)) is None


def test_random_writes_to_any_arguments():
    for rng in seeded(150):
        seed, second = rng.integers(1000), pick(rng, *SURE_VIEWS, *COPIES)

        def make_arguments(seed=seed, second=second):
            x = disguise(np.random.default_rng(seed), X.copy())
            x = x if x.flags.writeable and x.dtype.isnative else X.copy()
            return [x, second(x)]

        check(random_program(rng, SURE_VIEWS + POSSIBLE_VIEWS), make_arguments)


def test_writing_to_a_whole_view_stays_in_our_kernels():
    def function(x):
        y = x + 1
        flipped, flat = y.T, (x * 2).reshape(-1)
        flipped *= 3
        flat += 1
        x -= y
        return y, flat

    check(function)
    assert not any(row.in_numpy for row in nk.explain(nk.compile(function), X.copy()).rows)


def test_an_item_is_updated_by_one_assignment():
    def function(x):
        x[1, ::2] *= 2
        return []

    check(function)
    assert [row.label for row in nk.explain(nk.compile(function), X.copy()).rows].count("assignment") == 1


def test_an_argument_in_the_other_byte_order_is_written():
    x = X.astype(">f4")
    nk.compile(WRITES["operator"])(x[:, 1])
    np.testing.assert_array_equal(x, X + np.array([[0], [2], [0]]))


def test_a_read_only_argument_is_refused_as_by_numpy():
    network = nk.compile(WRITES["operator"])
    network(X.copy())
    with pytest.raises(ValueError, match="read-only"):
        network(np.broadcast_to(X, X.shape))
    with pytest.raises(ValueError, match="read-only"):
        nk.compile(lambda x: WRITES["operator"](np.broadcast_to(x + 1, (2, *x.shape))))(X)


def test_an_argument_that_is_captured_too():
    x = np.float32([1, 2])
    np.testing.assert_array_equal(nk.compile(lambda y: operator.iadd(y, 1) * x)(x), [4, 9])


def test_looking_at_a_network_writes_nothing():
    x, network = X.copy(), nk.compile(WRITES["operator"])
    nk.explain(network, x), nk.compare(network, x)
    np.testing.assert_array_equal(x, X)


def test_a_dictionary_of_arguments_is_changed():
    @nk.compile
    def step(state, x):
        state["mean"] = state["mean"] + x
        state["steps"] += 1

    state = {"mean": np.zeros(2), "steps": 0}
    step(state, np.ones(2)), step(state, np.ones(2))
    assert (state["mean"].tolist(), state["steps"]) == ([2, 2], 2)


def test_scalars_are_not_written_in_place():
    def function(x, scalar):
        scalars = [x.mean(), x[0, 0, 0], x[0, 0] @ x[0, 1], x.sum().astype("f4"), np.sin(x.max()), scalar]
        return *scalars, *(operator.iadd(each, 1) for each in scalars)

    assert check(function, lambda: [X.copy(), np.float32(2)]) is None


def test_arrays_without_axes_are_written_in_place():
    def function(x, single):
        y = x + 0
        arrays = [y[0, 0, 0, ...], np.squeeze(y[:1, :1, 1:2]), np.zeros_like(y, shape=()), np.copy(y.max()), single]
        arrays += [single.copy(), single.astype("f8"), np.where(single > 0, single, 0)]
        for each in arrays:
            each += 1
        return y, *arrays

    assert check(function, lambda: [X.copy(), np.array(2, "f4")]) is None


def into_a_buffer(x):
    buffer, total = np.zeros((2, *x.shape), "f4"), np.zeros(2)
    buffer[0], total[1] = x, x.max()
    total += x.min()
    np.clip(x, 2, 5, buffer[1])
    return buffer, total


def catches_the_refusal(x):
    with contextlib.suppress(TypeError):
        return [x * float(x.max())]
    return [x]


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (into_a_buffer, "not traced"),
        (lambda x: [np.add(x, 1, out=X.copy())], "not traced"),
        (lambda x: [np.arange(20, 40)[x.astype(int)]], "not traced"),
        (lambda x: [np.take(np.arange(20, 40), x.astype(int))], "not traced"),
        (lambda x: [nk.conv1d(x, np.ones((16, 3, 1), "f4")).ravel("K")], "order in memory"),
        (lambda x: [(x.T + 1).flatten("K"), x.T.reshape(-1, order="A")], "order in memory"),
        (lambda x: [np.ravel(a=x.T * 2, order="K")], "order in memory"),
        (lambda x: [setattr(y := x + 1, "shape", -1) or y], "sets an array's .shape"),
        (lambda x: [setattr(y := x * 1j, "real", 2) or y], "sets an array's .real"),
        (lambda x: [np.random.default_rng(3).shuffle(x[0]) or x], "shuffles"),
        (lambda x: [x * 2 if type(x) is np.ndarray else x], "isinstance"),
        (lambda x: [x * 2 if type(x) in (np.ndarray, list) else x], "isinstance"),
        (lambda x: [x + 1 if x.T.flags.f_contiguous else x], ".flags"),
        (lambda x: [setattr(x, "flat", 3) or x], ".flat"),
        (lambda x: [np.nan_to_num(x / 0 * 0, copy=False), np.median(x, overwrite_input=True)], "writes to its arg"),
        (lambda x: [np.linalg.eigvals(x[0] @ x[0].T)], "lets the data decide"),
        (lambda x: [np.concatenate([x[1:], x[:1]], out=x)], "may be reading"),
        (lambda x: [operator.iadd((pair := np.diag_indices_from(x[0, :, :3]))[0], 1), pair[1]], "may share"),
        (catches_the_refusal, "catches the error"),
    ],
)
@pytest.mark.filterwarnings("ignore:you are shuffling")
@np.errstate(all="ignore")
def test_what_no_graph_records_runs_uncompiled(function, reason):
    assert reason in check(function)
    assert reason in repr(nk.compare(nk.compile(function), X.copy()))


def test_uncompiled_results_are_fresh_and_c_ordered():
    transposed, total = nk.compile(lambda x: (x.view().T, x.sum()))(X)
    assert transposed.flags.c_contiguous and not np.shares_memory(transposed, X)
    assert type(total) is np.ndarray
