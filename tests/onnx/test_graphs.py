"""Functions."""

import numpy as np
import pytest

from .support import loaded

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
