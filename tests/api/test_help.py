"""What an editor, `help` and an error message show."""

import doctest
import inspect
import pickle
import re
import typing

import numpy as np
import pytest

import numbakernels as nk

from ..support import run_python

MODULES = (
    nk,
    nk.winograd,
    nk.grad,
    nk.nopython,
    nk.onnx,
    nk.quantized,
    nk.compat,
    nk.compat.astropy,
    nk.compat.ndimage,
    nk.compat.numpy,
    nk.compat.signal,
    nk.compat.skimage,
)
PUBLIC = {f"{module.__name__}.{name}": getattr(module, name) for module in MODULES for name in module.__all__}
FUNCTIONS = {name: value for name, value in PUBLIC.items() if inspect.isfunction(value) or name.endswith("Plan")}
every_function = pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
X, WEIGHT = np.ones((2, 5, 5)), np.ones((3, 2, 3, 3))


@every_function
def test_it_is_written_out_with_a_short_signature(function):
    written = function.__init__ if inspect.isclass(function) else function
    assert f"def {written.__name__}(" in inspect.getsource(written)
    assert len(str(inspect.signature(function))) < 500
    assert typing.get_type_hints(function).get("return") is not typing.Any
    assert "return" in written.__annotations__
    assert pickle.loads(pickle.dumps(function)) is function


@every_function
def test_its_docstring_describes_each_parameter(function):
    text = inspect.getdoc(function)
    headings = "\n".join(line for line in text.partition("Parameters\n---")[2].splitlines() if line[:1] != " ")
    assert [name for name in inspect.signature(function).parameters if not re.search(rf"\b{name}\b", headings)] == []
    assert "$" not in text


@pytest.mark.parametrize(
    "owner",
    [
        pytest.param(owner, id=name, marks=[pytest.mark.long] * ("nopython" in name))  # those compile for many seconds
        for name, owner in (FUNCTIONS | {"winograd": nk.winograd}).items()
    ],
)
def test_its_example_runs(owner):
    examples = doctest.DocTestParser().get_doctest(owner.__doc__, {"np": np, "nk": nk}, owner.__name__, None, 0)
    assert any(owner.__name__.split(".")[-1] in example.source for example in examples.examples)
    assert not doctest.DocTestRunner().run(examples).failed


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nk.conv2d(X), "conv2d: missing 1 required positional argument: 'weight'"),
        (lambda: nk.max_pool1d(X, 2, strides=1), "max_pool1d: got an unexpected keyword argument 'strides'"),
        (lambda: nk.conv2d(X, WEIGHT, mode="same"), 'conv2d: .* Use padding, as in padding="same", and padding_mode'),
        (lambda: nk.avg_pool2d(X, 2, mode="same"), r'avg_pool2d: .* Use padding, as in padding="same"\.'),
        (lambda: nk.ConvPlan(WEIGHT, mode="same"), "ConvPlan: .* Use padding"),
        (lambda: nk.adaptive_avg_pool2d(X, 2, mode="same"), "adaptive_avg_pool2d: got an unexpected"),
        (lambda: nk.explain(nk.ConvPlan(WEIGHT)), "ConvPlan: missing 1 required positional argument: 'x'"),
        (lambda: nk.explain(nk.lp_pool2d, X), "lp_pool2d: missing 2"),
        (lambda: nk.options(thread=1), "options: got an unexpected keyword argument 'thread'"),
    ],
)
def test_a_call_that_does_not_fit_the_signature(call, message):
    with pytest.raises(TypeError, match=f"^{message}"):
        call()


def test_an_option_that_is_left_out_keeps_its_value():
    default = nk.info()["threads"]
    with nk.options(threads=7), nk.options(winograd=False):
        assert nk.info()["threads"] == 7
        with nk.options(threads=None):
            assert nk.info()["threads"] == default


def test_submodules_are_listed_and_load_lazily():
    source = """
        import sys, numba, numpy as np, pytest, numbakernels as nk
        assert {"compat", "nopython", "winograd"} <= set(dir(nk)) and not hasattr(nk, "onyx")
        assert not {"numbakernels.compat", "numbakernels.nopython", "numbakernels.winograd"} & sys.modules.keys()
        assert "ndimage" in dir(nk.compat) and "numbakernels.compat.ndimage" not in sys.modules
        assert nk.compat.ndimage.convolve and nk.nopython.conv2d is not nk.conv2d
        pytest.raises(numba.TypingError, numba.njit(lambda x: nk.conv2d(x, x)), np.ones((2, 2)))
    """
    run_python(source)


def test_nopythons_functions_can_be_explained_and_compared():
    assert nk.explain(nk.nopython.conv2d, X, WEIGHT, activation="relu") == nk.explain(nk.conv2d, X, WEIGHT)
    assert {row.algorithm for row in nk.compare(nk.nopython.max_pool2d, X, 2).rows} == {"vector", "general"}


def test_a_plan_shows_its_arguments_and_keeps_them():
    given = {"bias": [1, 2, 3], "stride": [2, 1], "padding": "same", "activation": "relu", "layout": "CHW"}
    plan = nk.ConvPlan(WEIGHT, **given)
    before = plan(X)
    for name, parameter in inspect.signature(nk.ConvPlan).parameters.items():
        assert np.array_equal(getattr(plan, name), (given | {"weight": WEIGHT}).get(name, parameter.default))
        with pytest.raises(AttributeError):
            setattr(plan, name, 1)
    with pytest.raises(ValueError, match="read-only"):
        plan.weight[...] = 0
    with pytest.raises(ValueError, match="WRITEABLE"):
        plan.weight.setflags(write=True)
    plan.stride[0] = 1
    assert np.array_equal(plan(X), before)


@pytest.mark.parametrize("layout", ["CW", "WC", "CHW", "hwc", "CDHW", "DHWC"])
def test_a_layout_needs_no_n(layout):
    x, rank = np.random.default_rng(0).random((4,) * len(layout)), len(layout) - 1
    for call in (
        lambda name: getattr(nk, f"max_pool{rank}d")(x, 2, layout=name),
        lambda name: nk.ConvPlan(x[None], layout=name)(x),
        lambda name: nk.im2col(x, 2, layout=name),
    ):
        assert np.array_equal(call(layout), call(f"N{layout}"))
