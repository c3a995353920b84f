"""Analyses a model before tracing: what its values depend on, which nodes cannot be traced, and which cannot run."""

import enum
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from .._operations.arguments import UnsupportedError
from . import _control
from ._operators import OPERATORS, random, selection, sequences
from ._reading import Model, Operator, Tensor, names_of

_SHAPE_FOLLOWS_DATA = selection.OPERATORS.keys()
_MOST_SETTINGS = 16  # elements of an input that is taken for a list of sizes or switches
# How many leading inputs these operators read the values of. Of the others they need only the shape or dtype.
_INPUTS_READ = {"Shape": 0, "Size": 0, "EyeLike": 0, "CastLike": 1}
# `_sizes.py` computes these two groups on Numbers. Of the first, only the values that they move may be Numbers.
MOVING = {"Gather", "Slice", "Concat", "Squeeze", "Unsqueeze", "Reshape", "Identity", "Transpose", "Split", "Expand"}
ELEMENTWISE = {
    "Add", "Sub", "Mul", "Div", "Mod", "Neg", "Abs", "Min", "Max", "Floor", "Ceil", "Round", "Sqrt", "Pow",
    "Reciprocal", "Cast", "Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Where",
}  # fmt: skip
_ON_TRUTH_VALUES = {"Not", "And", "Or", "If"}
# These can make a shape of Numbers. Any other needs a trace for each value that decides its shape.
TAKE_NUMBERS = {"Reshape", "Expand", "Slice", "Split", "Resize", "ConstantOfShape", "Range", "Pad", "Tile"}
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
    "If": _ALL,
    "Unpack": _AFTER_DATA,
    "MaxUnpool": slice(2, None),
}


def shaping_positions(operator: Operator) -> range:
    """Those of the inputs whose values decide the shapes of the node's results, or its branch."""
    positions = range(len(operator.inputs))
    if operator.kind in _SHAPE_FOLLOWS_DATA:
        return positions
    return positions[
        _AFTER_DATA if operator.kind.startswith("Reduce") else _SHAPING_INPUTS.get(operator.kind, slice(0))
    ]


def _shaping_inputs(operator: Operator) -> list[str]:
    return [operator.inputs[position] for position in shaping_positions(operator) if operator.inputs[position]]


def _sources(operator: Operator) -> list[str]:
    """The values that the node's results are computed from."""
    of_branches = [tensor.name for graph in operator.graphs.values() for tensor in graph.outputs]
    return [*filter(None, operator.inputs[: _INPUTS_READ.get(operator.kind)]), *of_branches]


def nested(operators: Iterable[Operator]) -> Iterator[Operator]:
    """The nodes, each after those of its own graphs."""
    for operator in operators:
        yield from nested(inner for graph in operator.graphs.values() for inner in graph.operators)
        yield operator


def deciding_values(operators: Sequence[Operator]) -> set[str]:
    """The values that a trace of these nodes must know, since shapes or branches depend on them."""
    deciding: set[str] = set()
    for operator in reversed(list(nested(operators))):
        deciding.update(_shaping_inputs(operator))
        if not deciding.isdisjoint(operator.outputs):
            deciding.update(_sources(operator))
    return deciding


class Origin(enum.IntEnum):
    """What a value depends on. A trace knows all but the last, as constants or as Numbers."""

    CONSTANT = enum.auto()
    SIZE = enum.auto()
    SETTING = enum.auto()  # a few integers that the model is given, or the count of a loop
    DATA = enum.auto()


def _is_fixed(tensor: Tensor) -> bool:
    """A sequence has any length, whatever shape it declares for its items."""
    return tensor.shape is not None and not tensor.containers and all(type(size) is int for size in tensor.shape)


def _origin_of_input(tensor: Tensor) -> Origin:
    is_whole = tensor.dtype is not None and tensor.dtype.kind in "biu"
    sizes: tuple = tensor.shape or ()
    is_setting = is_whole and _is_fixed(tensor) and len(sizes) <= 1 and math.prod(sizes) <= _MOST_SETTINGS
    return Origin.SETTING if is_setting else Origin.DATA


class Origins:
    """The origin of each value, when the model is given these inputs, and the nodes that must run on real arrays."""

    def __init__(self, model: Model, inputs: Collection[Tensor]) -> None:
        self.of = dict.fromkeys(model.initializers, Origin.CONSTANT)
        self.of |= {tensor.name: _origin_of_input(tensor) for tensor in inputs}
        self._untraced: set[tuple[str, ...]] = set()  # those nodes, by their outputs
        self._are_sizes_fixed = all(map(_is_fixed, inputs))
        self._visit(model.operators)

    def is_traced(self, operator: Operator) -> bool:
        return operator.outputs not in self._untraced

    def _visit(self, operators: Iterable[Operator]) -> None:
        for operator in operators:
            for graph in operator.graphs.values():
                self.of |= dict.fromkeys(names_of(graph.inputs), Origin.DATA)
                if operator.kind == "Loop":
                    self.of[graph.inputs[0].name] = Origin.SETTING
                self._are_sizes_fixed &= not graph.inputs
                self._visit(graph.operators)
            if not self._can_be_traced(operator):
                self._untraced.add(operator.outputs)
                self._are_sizes_fixed = False
            self.of |= dict.fromkeys(operator.outputs, self._origin_of_results(operator))

    def _most_varying(self, names: Iterable[str]) -> Origin:
        return max(map(self.of.__getitem__, names), default=Origin.CONSTANT)

    def _can_be_traced(self, operator: Operator) -> bool:
        if operator.kind in sequences.OPERATORS or (operator.graphs and operator.kind != "If"):
            return False
        if not all(self.is_traced(inner) for graph in operator.graphs.values() for inner in graph.operators):
            return False
        if operator.kind in _SHAPE_FOLLOWS_DATA:  # it cannot take Numbers, so each size would need a trace
            return self._most_varying(operator.reads) <= (Origin.SIZE if self._are_sizes_fixed else Origin.CONSTANT)
        takes_settings = operator.kind in TAKE_NUMBERS or operator.kind == "If"
        return self._most_varying(_shaping_inputs(operator)) <= (Origin.SETTING if takes_settings else Origin.SIZE)

    def _gives_settings(self, operator: Operator) -> bool:
        """Whether a trace can know the node's results for every value of the settings that it reads."""
        if operator.kind in MOVING and operator.kind != "Concat":
            return self._most_varying(filter(None, operator.inputs[1:])) <= Origin.SIZE
        return any(operator.kind in kinds for kinds in (MOVING, ELEMENTWISE, _ON_TRUTH_VALUES))

    def _origin_of_results(self, operator: Operator) -> Origin:
        is_idle_dropout = operator.kind == "Dropout" and len(operator.inputs) < 3  # it has no `training_mode`
        if not self.is_traced(operator) or (operator.kind in random.OPERATORS and not is_idle_dropout):
            return Origin.DATA
        origin = self._most_varying(_sources(operator))
        if origin is Origin.SETTING and not self._gives_settings(operator):
            return Origin.DATA
        # The shape of a varying array is no constant. Nor is a branch, whose graphs only a region can run.
        is_constant = not operator.graphs and self._most_varying(operator.reads) is Origin.CONSTANT
        return origin if is_constant else max(origin, Origin.SIZE)


def last_uses(steps: Sequence[Any], outputs: Iterable[str]) -> list[list[str]]:
    """For each node or region, the values that no later one needs."""
    needed, spent = set(outputs), []
    for step in reversed(steps):
        names = {*step.reads, *step.outputs}
        spent.append(list(names - needed))
        needed |= names
    return spent[::-1]


def _fault(operator: Operator) -> str | None:
    tables = [_control.OPERATORS] if operator.graphs else [OPERATORS, sequences.OPERATORS]
    if any(operator.kind in table for table in tables):
        return None
    return "is of a custom domain" if operator.proto.domain else "is not supported"


def check_support(model: Model) -> None:
    """Raises an error that lists every node that cannot run."""
    if faults := [f"{operator} {why}" for operator in nested(model.operators) if (why := _fault(operator))]:
        raise UnsupportedError(f"the model has nodes that cannot run: {'; '.join(faults)}.")
    for operator in nested(model.operators):
        if operator.graphs:
            _control.check(operator)
