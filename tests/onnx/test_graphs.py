"""Functions, inputs that have defaults, and the memory that folding takes."""

import pickle
import tracemalloc

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import onnxruntime

from .support import loaded, parsed

LEAKY = """
    <domain: "l", opset_import: ["": 19]> Inner <a: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }
    <domain: "l", opset_import: ["": 19]> Bare <a> (x) => (y) { y = LeakyRelu<alpha: float = @a>(x) }
    <domain: "l", opset_import: ["l": 1]> Outer <b> (x) => (y) { t = l.Inner<a: float = @b>(x) y = l.Inner(t) }
"""


@pytest.mark.parametrize(
    ("call", "slope"),
    [("Inner", 0.5), ("Inner<a = 0.25>", 0.25), ("Bare", 0.01), ("Outer", 0.25), ("Outer<b = 4.0>", 2)],
)
def test_a_function_keeps_the_defaults_of_its_attributes(call, slope):
    model = loaded(f"g (float[1] x) => (float[1] y) {{ t = l.{call}(x) y = l.{call}(t) }} {LEAKY}", '"": 19, "l": 1')
    assert model([-1.0]).item() == pytest.approx(-(slope**2))


@pytest.mark.parametrize("opsets", ['"l": 1', '"": 11, "l": 1', '"": 19, "l": 1'])
@pytest.mark.parametrize(("opset", "share"), [(11, 0.25), (18, 0.5)])
def test_a_function_keeps_its_opset(opsets, opset, share):
    text = f"""g (float[1, 2, 2] x) => (float[1, 2, 2] y) {{ y = l.F(x) }}
        <domain: "l", opset_import: ["": {opset}]> F (x) => (y) {{ y = Softmax(x) }}"""
    assert (loaded(text, opsets)(np.ones((1, 2, 2), "f4")) == share).all()


def test_a_call_may_leave_out_inputs_and_outputs():
    text = """g (float[1] x) => (float[1] y, float[1] same) { y = l.F(x) z, , same = l.F(x, y) }
        <domain: "l", opset_import: ["": 19]> F (x, low) => (y, clipped, x)
        { clipped = Clip(x, low) y = Neg(clipped) }"""
    assert [each.item() for each in loaded(text, '"l": 1')([-3.0])] == [3, -3]


def test_a_function_must_not_call_itself():
    text = """g (float[1] x) => (float[1] y) { y = l.F(x) }
        <domain: "l", opset_import: ["l": 1]> F (x) => (y) { y = l.F(x) }"""
    with pytest.raises(ValueError, match="F calls itself"):
        loaded(text, '"l": 1')


def test_a_model_that_names_no_standard_opset_has_the_newest():
    model = loaded("g (float[1, 2, 2] x) => (float[1, 2, 2] y) { y = Softmax(x) }", '"l": 1')
    assert (model(np.ones((1, 2, 2), "f4")) == 0.5).all()


def test_the_standard_domain_may_be_spelled_out():
    assert loaded("g (float[1] x) => (float[1] y) { y = ai.onnx.Relu(x) }", '"ai.onnx": 19')([-1.0]).item() == 0


DEFAULTS = """g (float[2] x, float[2] gain = {2, 2}, int64[2] shape = {1, 2}) => (float y)
    { a = Mul(x, gain) y = Reshape(a, shape) }"""


def test_an_input_that_has_a_default_may_be_fed():
    x, model = np.float32([1, 2]), pickle.loads(pickle.dumps(loaded(DEFAULTS)))
    assert model(x, gain=[5, 5]).tolist() == [[5, 10]]
    assert model(x, gain=[3, 4], shape=[2, 1]).tolist() == [[3], [8]]
    assert model(x).tolist() == [[2, 4]]
    assert nk.compile(lambda gain: model(x, gain=gain))(x).tolist() == [[1, 4]] and x.flags.writeable
    with pytest.raises(TypeError, match='"gain" must have dtype float32'):
        model(x, gain=np.ones(2))
    with pytest.raises(TypeError, match=r"takes the inputs \['x'\] and by name \['gain', 'shape'\], got \"gain\""):
        model(gain=x)


def test_a_session_feeds_an_input_that_has_a_default():
    session = onnxruntime.InferenceSession(parsed(DEFAULTS).SerializeToString())
    assert [each.name for each in session.get_inputs()] == ["x"]
    assert session.get_overridable_initializers() == [("gain", "tensor(float)", [2]), ("shape", "tensor(int64)", [2])]
    assert session.run(None, {"x": np.float32([1, 2]), "gain": np.float32([5, 5])})[0].tolist() == [[5, 10]]


def test_a_default_may_decide_a_shape_by_its_values():
    model = loaded("""g (float[3] x, bool[3] keep = {1, 0, 1}) => (float y)
        { places = NonZero(keep) y = Gather(x, places) }""")
    assert model([1, 2, 3]).tolist() == [[1, 3]]
    assert model([1, 2, 3], keep=[False, True, False]).tolist() == [[2]]


STEPS = range(40)


@pytest.mark.parametrize(
    "body",
    [
        "".join(f"t{i + 1} = Neg(t{i}) " for i in STEPS) + "r = ReduceMax(t40)",
        "".join(f"unused{i} = Neg(t0) " for i in STEPS) + "r = ReduceMax(t0)",
        "".join(f"n{i} = Neg(t0) s{i} = Slice(n{i}, zero, one) " for i in STEPS)
        + f"r = Sum({', '.join(f's{i}' for i in STEPS)})",
        "n = Neg(t0) m = Reshape(n, size) "
        + "".join(f"s{i} = Gather(m, place) " for i in STEPS)
        + f"r = Sum({', '.join(f's{i}' for i in STEPS)})",
    ],
    ids=["a chain", "values that nothing reads", "small slices", "many readers"],
)
def test_folding_holds_few_arrays_at_once(body):
    model = loaded(f"""g (int64[1] place) => (float[1] r) <int64[1] size = {{1000000}}, int64[1] zero = {{0}},
        int64[1] one = {{1}}> {{ t0 = ConstantOfShape(size) {body} }}""")
    model([0])  # so that the compiler's own memory does not count
    model._keep([])
    tracemalloc.start()
    try:
        assert model([0]).item() == 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * 4e6  # each array has 4 MB
