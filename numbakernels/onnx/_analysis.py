"""Analyses a model before tracing: which inputs decide shapes, when values can be freed, and which nodes cannot run."""

from .._operations.arguments import UnsupportedError
from ._operators import OPERATORS, selection
from ._reading import Model, Operator

_CONTROL_FLOW = {"If", "Loop", "Scan"}
_SHAPE_FOLLOWS_DATA = selection.OPERATORS.keys()
# How many leading inputs these operators read the values of. Of the others they need only the shape or dtype.
_INPUTS_READ = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
# Which of an operator's inputs give a shape, axes or scales.
_ALL, _AFTER_DATA = slice(None), slice(1, None)
_SHAPING_INPUTS = {
    **dict.fromkeys(["ConstantOfShape", "Range", "BlackmanWindow", "HammingWindow", "HannWindow"], _ALL),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze", "Slice", "Split", "Resize", "Upsample"], _AFTER_DATA),
    **dict.fromkeys(["Expand", "Tile", "TopK", "Col2Im", "CenterCropPad", "AffineGrid", "DFT", "Dropout"], _AFTER_DATA),
    "MelWeightMatrix": _ALL,
    "Pad": slice(1, None, 2),
    "STFT": slice(1, None, 2),
    "OneHot": slice(1, 2),
    "Unpack": _AFTER_DATA,
    "MaxUnpool": slice(2, None),
}


def shaping_positions(operator: Operator) -> range:
    """Those of the inputs whose values decide the shapes of the node's results."""
    positions = range(len(operator.inputs))
    if operator.kind in _SHAPE_FOLLOWS_DATA:
        return positions
    return positions[
        _AFTER_DATA if operator.kind.startswith("Reduce") else _SHAPING_INPUTS.get(operator.kind, slice(0))
    ]


def dependencies(model: Model) -> dict[str, frozenset[str]]:
    """For each value, the model's inputs on whose values it depends."""
    depends = {tensor.name: frozenset([tensor.name]) for tensor in (*model.inputs, *model.optional_inputs)}
    for operator in model.operators:
        read = operator.inputs[: _INPUTS_READ.get(operator.kind)]
        inputs = frozenset[str]().union(*(depends.get(name, ()) for name in read))
        depends |= dict.fromkeys(filter(None, operator.outputs), inputs)
    return depends


def _shaped_by(operator: Operator, depends: dict[str, frozenset[str]]) -> set[str]:
    return set().union(*(depends.get(operator.inputs[position], ()) for position in shaping_positions(operator)))


def inputs_by_value(model: Model, depends: dict[str, frozenset[str]]) -> set[str]:
    return set().union(*(_shaped_by(operator, depends) for operator in model.operators))


def last_uses(model: Model) -> list[list[str]]:
    """For each node, the values that no later node needs."""
    needed, spent = {"", *(tensor.name for tensor in model.outputs)}, []
    for operator in reversed(model.operators):
        names = {*operator.inputs, *operator.outputs}
        spent.append(list(names - needed))
        needed |= names
    return spent[::-1]


def _is_quantized(operator: Operator) -> bool:
    return operator.kind.startswith("Q") or "quantize" in operator.kind.lower() or "Integer" in operator.kind


def check_support(model: Model, depends: dict[str, frozenset[str]]) -> None:
    """Raises an error that lists every node that cannot run.

    A shape may depend on a model input with at most one axis, which is taken for a list of sizes. An input with more
    axes is taken for data, and no shape may depend on its values.
    """
    required = {tensor.name for tensor in model.inputs}
    data = {tensor.name for tensor in model.inputs if len(tensor.shape or ()) > 1}

    def fault(operator: Operator) -> str | None:
        if operator.proto.domain == "com.microsoft" and _is_quantized(operator):
            return "is ONNX Runtime's own (quantise with quant_format=QuantFormat.QDQ, without contrib operators)"
        if operator.proto.domain:
            return "is of a custom domain"
        if operator.kind in _CONTROL_FLOW:
            return "is control flow"
        if "Sequence" in operator.kind.replace("ReverseSequence", "") or operator.kind.startswith("Optional"):
            return "is not an operator on tensors"
        if operator.kind not in OPERATORS:
            return "is not supported"
        follows_data = _shaped_by(operator, depends) & (required if operator.kind in _SHAPE_FOLLOWS_DATA else data)
        return "has a shape that depends on the data" if follows_data else None

    if faults := [f"{operator} {why}" for operator in model.operators if (why := fault(operator))]:
        raise UnsupportedError(f"the model has nodes that cannot run: {'; '.join(faults)}.")
