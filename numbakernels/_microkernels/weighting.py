"""The product by which resizing and sampling weigh a cell."""

from .._codegen.code import Code, Value
from .._codegen.primitive import primitive
from .._codegen.vectors import vector_for


@primitive(vector_for)
def weighted(code: Code, values: Value, weights: Value) -> Value:
    """A cell without weight gives 0, even if it is not finite."""
    zero = code.vector(None)
    return code.builder.select(code.compare(weights, "==", zero), zero, code.multiply(values, weights))
