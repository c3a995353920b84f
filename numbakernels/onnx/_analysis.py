"""What can be told before tracing: which inputs give shapes, which nodes see data, and which cannot run."""

from .._operations.arguments import UnsupportedError
from ._reading import STANDARD_DOMAINS, Model, Operator

_CONTROL_FLOW = {"If", "Loop", "Scan"}
_SHAPE_FOLLOWS_DATA = {"NonZero", "Unique", "Compress", "NonMaxSuppression"}
_READ_SHAPE_ONLY = {"Shape", "Size"}
# The first of an operator's inputs that gives a shape, axes or scales. All after it do too.
_FIRST_SHAPING_INPUT = {
    **dict.fromkeys(
        ["ConstantOfShape", "Range", "BlackmanWindow", "HammingWindow", "HannWindow", "MelWeightMatrix"], 0
    ),
    **dict.fromkeys(["Reshape", "Squeeze", "Unsqueeze", "Slice", "Split", "Pad", "Resize", "Upsample", "Expand"], 1),
    **dict.fromkeys(["Tile", "TopK", "OneHot", "Col2Im", "CenterCropPad", "AffineGrid", "DFT", "Dropout"], 1),
    "MaxUnpool": 2,
}


def shaping_inputs(operator: Operator) -> tuple[str, ...]:
    first = 1 if operator.kind.startswith("Reduce") else _FIRST_SHAPING_INPUT.get(operator.kind, len(operator.inputs))
    return operator.inputs[first:]


def dependencies(model: Model) -> dict[str, frozenset[str]]:
    """For each value, the model's inputs on whose values it depends."""
    depends = {tensor.name: frozenset([tensor.name]) for tensor in model.inputs}
    for operator in model.operators:
        read = () if operator.kind in _READ_SHAPE_ONLY else operator.inputs
        inputs = frozenset[str]().union(*(depends.get(name, ()) for name in read))
        depends |= dict.fromkeys(filter(None, operator.outputs), inputs)
    return depends


def _shaped_by(operator: Operator, depends: dict[str, frozenset[str]]) -> set[str]:
    names = operator.inputs if operator.kind in _SHAPE_FOLLOWS_DATA else shaping_inputs(operator)
    return set().union(*(depends.get(name, ()) for name in names))


def inputs_by_value(model: Model, depends: dict[str, frozenset[str]]) -> set[str]:
    return set().union(*(_shaped_by(operator, depends) for operator in model.operators))


def check_support(model: Model, depends: dict[str, frozenset[str]]) -> None:
    """An input that gives shapes is a list of numbers. Any other is data."""
    data = {tensor.name for tensor in model.inputs if len(tensor.shape or ()) > 1}

    def fault(operator: Operator) -> str | None:
        if operator.proto.domain not in STANDARD_DOMAINS:
            return "is of a custom domain"
        if operator.kind in _CONTROL_FLOW:
            return "is control flow"
        if "Sequence" in operator.kind.replace("ReverseSequence", "") or operator.kind.startswith("Optional"):
            return "is not an operator on tensors"
        shaped_by = _shaped_by(operator, depends)
        follows_data = shaped_by if operator.kind in _SHAPE_FOLLOWS_DATA else shaped_by & data
        return "has a shape that depends on the data" if follows_data else None

    if faults := [f"{operator} {why}" for operator in model.operators if (why := fault(operator))]:
        raise UnsupportedError(f"the model has nodes that cannot run: {'; '.join(faults)}.")
