"""A network follows the values that its function captures, and refuses random draws."""

import collections
import contextvars
import cProfile
import ctypes
import dataclasses
import functools
import itertools
import logging
import os
import random
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest

import numbakernels as nk

X = np.float32([1, 2, 3])
SETTINGS = types.ModuleType("settings_of_a_test")
gain = None


def is_compiled(network):
    return nk.explain(network, X).uncompiled is None


def read_global(x):
    return x * gain


class Layer:
    shared = None

    def __init__(self, gain=None):
        self.gain = gain

    def __call__(self, x):
        return self.forward(x)

    def forward(self, x):
        return x * self.current

    @property
    def current(self):
        return self.gain

    @classmethod
    def by_class(cls, x):
        return x * cls.shared


@dataclasses.dataclass(slots=True)
class Slotted:
    gain: object = None


# Each gives a function that multiplies by a captured value, and a function that binds that value.


def in_a_closure():
    value = None

    def bind(new):
        nonlocal value
        value = new

    return lambda x: x * value, bind


def in_a_global(function=read_global):
    return function, functools.partial(globals().__setitem__, "gain")


def in_a_default():
    def function(x, value=None):
        return x * value

    return function, lambda new: setattr(function, "__defaults__", (new,))


def in_a_keyword_default():
    def function(x, *, value=None):
        return x * value

    return function, functools.partial(function.__kwdefaults__.__setitem__, "value")


def in_a_container(container, key):
    nested = ({"inner": [container]},)
    return lambda x: x * nested[0]["inner"][0][key], functools.partial(container.__setitem__, key)


def in_an_attribute(owner, function=None, name="gain"):
    return function or (lambda x: x * owner.gain), functools.partial(setattr, owner, name)


def in_a_context_variable():
    variable = contextvars.ContextVar("gain")
    return lambda x: x * variable.get(), variable.set


def in_a_view_of_a_dictionary():
    values = (owner := {"gain": None}).values()
    return lambda x: x * next(iter(values)), functools.partial(owner.__setitem__, "gain")


def in_a_cached_result(cache):
    settings = cache(lambda: {})
    return lambda x: x * settings()["gain"], lambda new: settings().update(gain=new)


def by_an_import(x):
    from settings_of_a_test import gain

    return x * gain


PLACES = {
    "closure": in_a_closure,
    "global": in_a_global,
    "global of a callee": lambda: in_a_global(lambda x: [read_global(each) for each in [x]].pop()),
    "global of a network": lambda: in_a_global(functools.partial(lambda inner, x: inner(x), nk.compile(read_global))),
    "global under a decorator": lambda: in_a_global(np.errstate(all="ignore")(read_global)),
    "global by its name": lambda: in_a_global(lambda x: x * globals()["ga" + "in".lower()]),
    "default": in_a_default,
    "keyword default": in_a_keyword_default,
    "list": lambda: in_a_container([0, 0], 1),
    "dictionary": lambda: in_a_container({}, "gain"),
    "deque": lambda: in_a_container(collections.deque([0]), 0),
    "chain map": lambda: in_a_container(collections.ChainMap(), "gain"),
    "array of objects": lambda: in_a_container(np.empty(2, object), 1),
    "namespace": lambda: in_an_attribute(types.SimpleNamespace()),
    "slot": lambda: in_an_attribute(Slotted()),
    "thread's own": lambda: in_an_attribute(threading.local()),
    "module": lambda: in_an_attribute(SETTINGS),
    "imported module": lambda: in_an_attribute(SETTINGS, by_an_import),
    "function's attribute": lambda: in_an_attribute(lambda: None),
    "callable object": lambda: in_an_attribute(layer := Layer(), layer),
    "bound method": lambda: in_an_attribute(layer := Layer(), layer.forward),
    "class": lambda: in_an_attribute(Layer, Layer().by_class, "shared"),
    "computed name": lambda: in_an_attribute(layer := Layer(), lambda x: x * getattr(layer, f"w{x.ndim}"), "w1"),
    "context variable": in_a_context_variable,
    "view of a dictionary": in_a_view_of_a_dictionary,
    "cached result": lambda: in_a_cached_result(functools.cache),
    "recently cached result": lambda: in_a_cached_result(functools.lru_cache(2)),
}


@pytest.mark.parametrize("place", PLACES)
def test_a_captured_value_is_followed(place, monkeypatch):
    monkeypatch.setitem(sys.modules, SETTINGS.__name__, SETTINGS)
    function, bind = PLACES[place]()
    network, array = nk.compile(function), np.float32([2, 3, 4])
    for change, expected in [
        (lambda: bind(5), [5, 10, 15]),
        (lambda: bind(array), [2, 6, 12]),
        (lambda: array.fill(7), [7, 14, 21]),
    ]:
        change()
        assert network(X).tolist() == network(X).tolist() == expected
    assert nk.explain(network, X).checked_bytes >= array.nbytes


def test_values_that_other_libraries_hold_are_followed(monkeypatch):
    records, number, factors = np.ones(2, [("gain", "f4")]), ctypes.c_float(1), [1]
    record, scaled = records[1], np.frompyfunc(lambda value: value * factors[0], 1, 1)
    monkeypatch.setenv("GAIN", "1")
    for function, change in [
        (lambda x: x * record["gain"], lambda: records["gain"].fill(2)),
        (lambda x: x * number.value, lambda: setattr(number, "value", 2)),
        (lambda x: x * scaled(1), lambda: factors.insert(0, 2)),
        (lambda x: x * int(os.environ["GAIN"]), lambda: monkeypatch.setenv("GAIN", "2")),
    ]:
        network = nk.compile(function)
        assert network(X)[0] == 1 and is_compiled(network)
        change()
        assert network(X)[0] == 2


def test_weights_in_an_open_archive(tmp_path):
    np.savez(tmp_path / "weights.npz", gain=X)
    with np.load(tmp_path / "weights.npz") as weights:
        network = nk.compile(lambda x: x * weights["gain"])
        assert network(X).tolist() == [1, 4, 9] and is_compiled(network)


def test_a_class_is_an_argument_only_as_a_dtype():
    """A trace would keep the attributes of any other."""
    for dtype in (float, np.int8):
        assert nk.compile(lambda x, dtype: x.astype(dtype))(X, dtype).dtype == dtype
    with pytest.raises(TypeError, match="an input must hold numbers"):
        nk.compile(lambda x, settings: x * settings.gain)(X, type("Settings", (), {"gain": 2}))


def test_a_data_frame_is_followed_with_its_labels():
    frame = pytest.importorskip("pandas").DataFrame({"gain": [2.0], "other": [4.0], "name": ["first"]})
    network = nk.compile(lambda x: x * float(frame["gain"][0]))
    assert network(X)[0] == 2 and is_compiled(network)
    frame.loc[0, "gain"] = 3
    assert network(X)[0] == 3
    frame.columns = ["other", "gain", "name"]
    assert network(X)[0] == 4


INSTALLED = """
gain, unused = 2, bytearray(1000)

def scaled(x, debug=False):
    return report() if debug else x * current_gain()

def current_gain():
    return gain

def report():
    return unused
"""


def test_an_installed_package_is_followed_as_far_as_it_runs():
    package = types.ModuleType("installed")
    exec(compile(INSTALLED, "site-packages/installed.py", "exec"), vars(package))
    network, scaled = nk.compile(lambda x: scaled(x)), package.scaled
    for package.gain in (2, 2, 2, 3, 3, 4):
        assert network(X)[0] == package.gain
    report = nk.explain(nk.compile(scaled), X)
    assert (report.uncompiled, report.checked_bytes) == (None, 0)


def test_a_file_that_is_read_in_every_call_is_not_stale(tmp_path):
    path = str(tmp_path / "gain.npy")
    network = nk.compile(lambda x: x * np.load(path))
    for value in 2, 3, 4:
        np.save(path, value)
        assert network(X)[0] == value
    assert nk.explain(network, X).uncompiled == "it opens a file"


def test_a_file_that_is_read_once_leaves_the_function_compiled(tmp_path):
    np.save(path := str(tmp_path / "gain.npy"), 2)
    load = functools.cache(lambda: np.load(path))
    network = nk.compile(lambda x: x * load())
    assert [network(X)[0] for _ in range(3)] == [2, 2, 2]
    assert is_compiled(network)


def test_a_method_or_an_attribute_that_is_added():
    class Scaled(Layer):
        gain = 2

        def __init__(self):
            pass

    network = nk.compile(layer := Scaled())
    assert network(X)[0] == 2
    layer.gain = 3
    assert network(X)[0] == 3
    Scaled.forward = lambda self, x: -x
    assert network(X)[0] == -1


def test_layers_that_are_added():
    layers = [Layer(2)]
    network = nk.compile(lambda x: functools.reduce(lambda y, layer: layer(y), layers, x))
    assert network(X)[0] == 2
    layers.append(Layer(3))
    assert network(X)[0] == 6


@pytest.mark.parametrize(
    "view",
    [
        lambda base: base.reshape(2, 6).T,
        lambda base: base[::-3],
        lambda base: np.broadcast_to(base, (10**9, 12))[:2],
        lambda base: np.lib.stride_tricks.sliding_window_view(base, 3),
        lambda base: base[-1, ...],
        lambda base: base.view(np.ma.MaskedArray),
        memoryview,
    ],
)
def test_contents_are_followed_through_any_view(view):
    base = np.zeros(12)
    captured = view(base)
    network = nk.compile(lambda x: x / np.ravel(captured)[np.argmax(np.signbit(captured))])
    assert network(X)[0] == np.inf
    base[-1] = -0.0
    assert network(X)[0] == -np.inf


@pytest.mark.long
def test_a_tensor_is_followed():
    torch = pytest.importorskip("torch")
    module = torch.nn.Linear(3, 3)
    network = nk.compile(lambda x: x + module.bias.detach().numpy())
    network(X)
    torch.nn.init.ones_(module.bias)
    assert network(X).tolist() == [2, 3, 4]


def test_constants_and_unused_attributes_cost_nothing():
    traces, logger, layer = [], logging.getLogger("test"), Layer(np.float32([1, np.nan, 3]))
    layer.samples, layer.steps = np.zeros(1000), 0
    plan, shift = nk.ConvPlan(np.ones((1, 1, 1), "f4")), np.arange(3, dtype="f4").reshape(1, 3)
    shift.flags.writeable = False

    @nk.compile
    def network(x):
        traces.append(x.shape)
        logger.debug("tracing")
        return plan(layer(x)[None]) + shift

    for layer.steps in range(5):
        network(X), plan(X[None])
    assert len(traces) == 1
    assert nk.explain(network, X).checked_bytes == 12
    assert "checks 12 bytes" in repr(nk.explain(network, X))


def test_a_constant_that_is_made_writeable_again():
    weight = np.ones((1, 1, 1), "f4")
    weight.flags.writeable = False
    network = nk.compile(lambda x: nk.conv1d(x[None], weight))
    network(X)
    weight.flags.writeable = True
    weight *= 2
    assert network(X).tolist() == [[2, 4, 6]]


def test_values_that_change_with_every_call_are_not_traced_every_time():
    traces, scale = [], np.zeros(3, "f4")
    network = nk.compile(lambda x: traces.append(type(x)) or x * scale)
    for step in range(20):
        scale[:] = step
        assert network(X)[0] == step
    assert traces.count(np.ndarray) >= 15
    traces.clear(), network(X), network(X)
    assert len(traces) == 1 and is_compiled(network)


class Optimiser:
    def __init__(self):
        self.steps, self.total, self.history = 0, np.zeros(3, "f4"), {}

    def count(self, x):
        self.steps += 1
        self.total += 1
        return x * self.steps + self.total

    def overwrite(self, x):
        y = x + self.total
        self.total[...] = 5
        return y + self.total

    def accumulate(self, x):
        y = self.count(x)
        self.total += x
        return y

    def assign(self, x):
        self.history[len(self.history)] = self.steps
        self.total[::-1] = self.count(x)
        return x

    def rebind(self, x):
        self.total = self.total + x
        self.last = x.max()
        return self.total


@pytest.mark.parametrize("name", ["count", "overwrite", "accumulate", "assign", "rebind"])
def test_a_function_that_changes_what_it_captures(name):
    ours, theirs = Optimiser(), Optimiser()
    network = nk.compile(getattr(ours, name))
    for step in range(8):
        if step == 1:  # back to what the first trace saw
            ours.total[:] = theirs.total[:] = ours.steps = theirs.steps = 0
        nk.explain(network, X)
        np.testing.assert_array_equal(network(X), getattr(theirs, name)(X))
        np.testing.assert_equal(vars(ours), vars(theirs))


def test_an_argument_that_the_function_overwrites_by_another_name():
    buffer = X.copy()
    assert nk.compile(lambda x: (x * 2, buffer.fill(0)))(buffer)[0].tolist() == [2, 4, 6]
    assert not buffer.any()


def test_arrays_are_appended_to_a_list():
    seen = []
    network = nk.compile(lambda x: seen.append(x * 2))
    network(X), network(X + 1)
    np.testing.assert_array_equal(seen, [X * 2, X * 2 + 2])


def test_a_failed_trace_leaves_no_traced_array_behind():
    optimiser = Optimiser()
    with pytest.raises(TypeError, match="no values yet"):
        nk.compile(lambda x: float(optimiser.rebind(x)[0]))(X)
    np.testing.assert_equal(vars(optimiser), vars(Optimiser()))


def test_a_pickle_holds_the_values_of_its_time():
    scale = np.ones(3, "f4")
    network = nk.compile(lambda x: x * scale)
    first = cloudpickle.loads(cloudpickle.dumps(network))
    assert cloudpickle.loads(cloudpickle.dumps(network)) is first
    scale *= 2
    assert (first(X)[0], cloudpickle.loads(cloudpickle.dumps(network))(X)[0]) == (1, 2)


def test_a_cache_that_the_function_fills_settles():
    cache = {}
    network = nk.compile(lambda x: x * cache.setdefault(x.shape, np.arange(x.size, dtype="f4")))
    assert [network(X).tolist() for _ in range(3)] == [[0, 2, 6]] * 3
    assert is_compiled(network)


def test_an_iterator_advances():
    counter = itertools.count()
    network = nk.compile(lambda x: x + next(counter))
    assert [network(X)[0] for _ in range(3)] == [1, 2, 3]


GENERATOR, LEGACY, PYTHONS = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
NORMAL = np.random.normal


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.standard_normal(3),
        lambda: NORMAL(),
        lambda: GENERATOR.uniform(),
        lambda: GENERATOR.spawn(1)[0].uniform(),
        lambda: LEGACY.permutation(3),
        lambda: np.random.default_rng().uniform(),
        lambda: np.random.Generator(np.random.Philox()).uniform(),
        lambda: np.random.RandomState().uniform(),
        lambda: random.gauss(0, 1) + random.gauss(0, 1),
        lambda: random.choice([1, 2]),
        lambda: PYTHONS.random(),
        lambda: random.Random().random(),
        lambda: random.SystemRandom().random(),
        lambda: os.urandom(1)[0],
    ],
)
def test_random_draws_are_refused(draw):
    for function in (lambda x: x + draw(), lambda x: (x + draw()).view()):
        with pytest.raises(TypeError, match=r"draws random numbers.*pass them in as an argument"):
            nk.compile(function)(X)


def draw_by_an_import():
    from numpy.random import normal

    return normal()


def test_draws_are_refused_beside_other_threads():
    """A notebook always has some."""
    torch, renamed = pytest.importorskip("torch"), np.random
    dropout, ones = torch.nn.Dropout(), torch.ones(3)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int)
        for draw in (lambda: renamed.normal(), draw_by_an_import, lambda: dropout(ones).numpy()):
            with pytest.raises(TypeError, match="draws random numbers"):
                nk.compile(lambda x, draw=draw: x + draw())(X)


def test_what_only_looks_random():
    def function(x, training):
        noise = GENERATOR.normal() if training else np.random.default_rng(1).normal()
        return nk.compile(np.sin)(x) + noise

    np.testing.assert_allclose(nk.compile(function)(X, False), function(X, False), 1e-6)


def test_another_threads_draws_do_not_count():
    def function(x):
        asked.set(), drawn.wait()
        return x + 1

    asked, drawn = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: (asked.wait(), np.random.rand(), random.random(), drawn.set()))
    thread.start()
    assert nk.compile(function)(X).tolist() == [2, 3, 4]
    thread.join()


def test_a_profiler_goes_on_after_a_trace():
    with cProfile.Profile() as profiler:
        nk.explain(nk.compile(lambda x: x + 1), X)
        Optimiser()
    assert Optimiser.__init__.__code__ in [entry.code for entry in profiler.getstats()]
