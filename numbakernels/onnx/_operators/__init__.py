"""ONNX's operators as NumPy-style code, by name.

A function takes the inputs by position and the attributes by name, so one parameter serves for what is an attribute in
old opsets and an input in new ones. Inputs of narrow types come widened. By naming them as parameters, it may also
ask for:

- `opset`, the opset version of the node;
- `outputs`, the number of the node's outputs;
- `types`, the dtypes that its inputs have in the model;
- `any_traced`, one of the network's traced inputs.
"""

from collections.abc import Callable
from typing import Any

from . import (
    activations,
    arithmetic,
    attention,
    constants,
    indexing,
    integer_products,
    layers,
    ngrams,
    normalisation,
    packing,
    qoperators,
    quantization,
    random,
    recurrent,
    reductions,
    resizing,
    sampling,
    selection,
    shapes,
    signals,
)

OPERATORS: dict[str, Callable[..., Any]] = {
    **activations.OPERATORS,
    **arithmetic.OPERATORS,
    **attention.OPERATORS,
    **constants.OPERATORS,
    **indexing.OPERATORS,
    **integer_products.OPERATORS,
    **layers.OPERATORS,
    **ngrams.OPERATORS,
    **normalisation.OPERATORS,
    **packing.OPERATORS,
    **qoperators.OPERATORS,
    **quantization.OPERATORS,
    **random.OPERATORS,
    **recurrent.OPERATORS,
    **reductions.OPERATORS,
    **resizing.OPERATORS,
    **sampling.OPERATORS,
    **selection.OPERATORS,
    **shapes.OPERATORS,
    **signals.OPERATORS,
}
