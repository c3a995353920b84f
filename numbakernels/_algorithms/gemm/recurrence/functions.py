"""The activations of a recurrent layer's gates. A number picks one at run time, so none needs a compilation."""

import math
from collections.abc import Callable
from typing import NamedTuple

from ...._codegen import elementary
from ...._codegen.code import Code, Value
from ...._codegen.jit import routine
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table

PARAMETERS = 3


class Functions(NamedTuple):
    numbers: Table  # their places in `NAMES`
    parameters: Pointer  # of each: alpha, beta, and the bound that its argument is clipped to


def _where_above(code: Code, x: Value, bound: Value, then: Value, otherwise: Value) -> Value:
    return code.builder.select(code.compare(x, ">", bound), then, otherwise)


def _elu(code: Code, x: Value, alpha: Value, _: Value) -> Value:
    """`exp(x) - 1` is `2 t / (1 - t)` for `t = tanh(x / 2)`, which keeps its digits near 0."""
    half = elementary.tanh(code, code.multiply(x, code.constant(0.5)))
    less_one = code.divide(code.add(half, half), code.subtract(code.constant(1), half))
    return _where_above(code, x, code.constant(0), x, code.multiply(alpha, less_one))


def _softplus(code: Code, x: Value, *_: Value) -> Value:
    """It is `max(x, 0) + log(1 + exp(-|x|))`. What rounding takes from the inner sum is added to the logarithm."""
    small = elementary.exp(code, code.builder.fneg(elementary.magnitude(code, x)))
    total = code.add(small, code.constant(1))
    lost = code.subtract(small, code.subtract(total, code.constant(1)))
    return code.add(_relu(code, x), code.add(elementary.log(code, total), lost))


def _relu(code: Code, x: Value, *_: Value) -> Value:
    return code.clamp(x, code.constant(0), code.constant(math.inf))


_FUNCTIONS: dict[str, Callable[[Code, Value, Value, Value], Value]] = {
    "sigmoid": lambda code, x, *_: elementary.times_sigmoid(code, code.constant(1), x),
    "tanh": lambda code, x, *_: elementary.tanh(code, x),
    "relu": _relu,
    "elu": _elu,
    "softplus": _softplus,
    "softsign": lambda code, x, *_: code.divide(x, code.add(elementary.magnitude(code, x), code.constant(1))),
    "leakyrelu": lambda code, x, alpha, _: _where_above(code, code.constant(0), x, code.multiply(alpha, x), x),
    "thresholdedrelu": lambda code, x, alpha, _: _where_above(code, x, alpha, x, code.constant(0)),
    "affine": Code.fma,
    "scaledtanh": lambda code, x, alpha, beta: code.multiply(alpha, elementary.tanh(code, code.multiply(beta, x))),
    "hardsigmoid": lambda code, x, alpha, beta: code.clamp(code.fma(x, alpha, beta), *map(code.constant, (0, 1))),
}
NAMES = list(_FUNCTIONS)


@primitive()
def _apply(code: Code, _: JobReader, function: Functions, source: Value, target: Value, count: Value) -> None:
    alpha, beta, bound = (code.splat_of(code.at(function.parameters, i)) for i in range(PARAMETERS))

    def emit(number: int) -> None:
        with code.loop(code.vectors_for(count)) as vector:
            x = code.clamp(code.load(code.at(source, vector, code.lanes)), code.builder.fneg(bound), bound)
            code.store(code.at(target, vector, code.lanes), _FUNCTIONS[NAMES[number]](code, x, alpha, beta))

    code.switch(code.read(function.numbers), range(len(NAMES)), emit)


@routine
def apply_function(job: Job, functions: Functions, index: int, source: Pointer, target: Pointer, count: int) -> None:
    """`count` is a whole number of vectors."""
    _apply(job, Functions(functions.numbers + index, functions.parameters + PARAMETERS * index), source, target, count)
