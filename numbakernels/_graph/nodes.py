"""The graph of a traced function. A node stands for an array, and never changes."""

import copy
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._operations.chain import Chain
from .._operations.options import Options
from .._runtime.nested import converted
from .._runtime.view import View
from .numbers import Number, numbers_in
from .shapes import Run, Shape, are_always_equal, run_of


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An array in the graph. An optional input that is left out is None.

    For an operation with several results, this node is the first result, and a `Later` node is each of the others.
    """

    SIZED: ClassVar[tuple[str, ...]] = ("shape",)  # the fields that may hold Numbers

    shape: Shape
    dtype: np.dtype
    inputs: tuple[Any, ...] = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def sources(self) -> list["Node"]:
        return [each for each in self.inputs if each is not None]

    def changed(self, **fields: Any) -> Self:
        node = copy.copy(self)
        vars(node).update(fields)
        return node


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Input(Node):
    number: int
    weak: bool = False


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Constant(Node):
    value: np.ndarray
    weak: bool = False  # it was a Python number, and so takes the dtype of the arrays that it meets

    @classmethod
    def of(cls, value: np.ndarray, weak: bool = False) -> "Constant":
        return cls(value.shape, value.dtype, value=value, weak=weak)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Layer(Node):
    """A call of one of our operations, such as a convolution or a pool.

    A convolution's inputs are x, weight, bias and residual. A quantised one has its scaling as a fifth.
    """

    SIZED = "shape", "arguments"

    arguments: Any  # already validated. Their `describe` method gives the Operation
    operands: tuple[str, ...]  # the names of the inputs
    options: Options
    names: tuple[str, ...]  # for reports: the operation's name, and those of the operations fused into it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Map(Node):
    """Element-wise arithmetic in floats, as a chain of functions whose last may quantise. The inputs broadcast."""

    chain: Chain


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Reduce(Node):
    """A reduction that keeps the reduced axes, with size 1.

    A "covariance" is the mean of `(a - a_centre) * (b - b_centre)`, and has those four inputs. A centre is the same all
    along the axes.
    """

    kind: str  # "sum", "mean", "max", "min" or "covariance"
    axes: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Concat(Node):
    axis: int


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Pad(Node):
    widths: tuple[tuple[int, int], ...]
    mode: int
    fill: Any  # or None, if a second input gives it


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NumpyCall(Node):
    SIZED = "shape", "later"

    name: str
    function: Callable[..., list[Any]]  # from the inputs' arrays to all the results
    later: tuple[tuple[Shape, np.dtype], ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Later(Node):
    number: int  # which of its input's several results it is


def _node_of(number: Any) -> Node:
    return number.ledger.as_array(number).node if type(number) is Number else Constant.of(np.array(number))


class Alias(Node):
    """Another view of its input's elements."""

    def of(self, source: View) -> View:
        raise NotImplementedError

    def written(self, source: Node, value: Node) -> Node:
        """The node for the whole source after `value` has been assigned to this view of it."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Transpose(Alias):
    order: tuple[int, ...]

    def of(self, source: View) -> View:
        return source.transposed(self.order)

    def written(self, source: Node, value: Node) -> Node:
        return Transpose(source.shape, source.dtype, (value,), order=tuple(map(self.order.index, range(self.ndim))))


def _with_part(steps: list[int], whole: np.ndarray, part: np.ndarray, *starts: np.ndarray) -> list[np.ndarray]:
    changed = whole.copy()
    onwards = changed[tuple(slice(int(start), None, step) for start, step in zip(starts, steps, strict=True))]
    onwards[tuple(map(slice, part.shape))] = part
    return [changed]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Slice(Alias):
    SIZED = "shape", "runs"

    runs: tuple[Run, ...]

    def of(self, source: View) -> View:
        pairs = list(zip(self.runs, source.strides, strict=True))
        offset = source.offset + sum(run.start * stride for run, stride in pairs)
        strides = tuple(run.step * stride for run, stride in pairs)
        return source._replace(shape=self.shape, strides=strides, offset=offset)

    def written(self, source: Node, value: Node) -> Node:
        """The starts are inputs of the step, since they may follow the sizes."""
        starts = [_node_of(run.start) for run in self.runs]
        assign, inputs = partial(_with_part, [run.step for run in self.runs]), (source, value, *starts)
        return NumpyCall(source.shape, source.dtype, inputs, name="assignment", function=assign, later=())


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InOrder(Alias):
    """A result of the graph that is not C-ordered: its axes lie in `order`, or without one as they are computed."""

    order: tuple[int, ...] | None

    def of(self, source: View) -> View:
        return source


class Broadcast(Alias):
    def of(self, source: View) -> View:
        return source.broadcast(self.shape)


class Reshape(Alias):
    """A view if the source's strides allow one. Otherwise the schedule copies the source first."""

    def of(self, source: View) -> View:
        return source.reshaped(self.shape)

    def written(self, source: Node, value: Node) -> Node:
        return Reshape(source.shape, source.dtype, (value,))


def is_layer(node: Node, kind: Any) -> bool:
    """Whether the node calls one of our operations, with arguments of this class or union of classes."""
    return isinstance(node, Layer) and isinstance(node.arguments, kind)


def computes(node: Node, function: str) -> bool:
    """Whether the node applies this element-wise function and no other."""
    return isinstance(node, Map) and [link.function for link in node.chain] == [function]


def sliced(x: Node, key: tuple) -> Node:
    """`key` has a position or a slice for each axis."""
    runs = tuple(map(run_of, key, x.shape))
    shape = tuple(run.count for run in runs)
    is_whole = are_always_equal(shape, x.shape) and all(run.step > 0 for run in runs)
    return x if is_whole else Slice(shape, x.dtype, (x,), runs=runs)


def along(axis: int, ndim: int, part: slice) -> tuple[slice, ...]:
    return tuple(part if each == axis else slice(None) for each in range(ndim))


def concatenated(parts: Iterable[Node], axis: int, dtype: np.dtype) -> Concat:
    first, *_ = inputs = tuple(parts)
    shape = *first.shape[:axis], sum(part.shape[axis] for part in inputs), *first.shape[axis + 1 :]
    return Concat(shape, dtype, inputs, axis=axis)


class Graph(NamedTuple):
    outputs: tuple[Node, ...]

    def nodes(self) -> list[Node]:
        """All the nodes, each after its inputs. It does not recurse, since a network can be deeper than the stack."""
        ordered, seen, stack = [], set(), [(node, False) for node in reversed(self.outputs)]
        while stack:
            node, is_ready = stack.pop()
            if is_ready:
                ordered.append(node)
            elif node not in seen:
                seen.add(node)
                stack += [(node, True), *((source, False) for source in reversed(node.sources))]
        return ordered

    def sizes(self) -> list[Number]:
        """The Numbers that its shapes and arguments hold, each once."""
        held = numbers_in([getattr(node, field) for node in self.nodes() for field in node.SIZED])
        return list({number.register: number for number in held}.values())

    def resized(self, sizes: Mapping[int, Any]) -> "Graph":
        """The graph with each Number replaced by the size that is given for its register."""

        def resized(node: Node, _: Any) -> Node:
            fields = converted(
                [getattr(node, field) for field in node.SIZED], Number, lambda each: sizes[each.register]
            )
            return node.changed(**dict(zip(node.SIZED, fields, strict=True)))

        return self.rewritten(resized)

    def replaced(self, replacements: Mapping[Node, Node]) -> "Graph":
        """The graph with some nodes swapped for others, whose inputs must be nodes of this graph."""
        new: dict[Any, Any] = {None: None}
        for node in self.nodes():
            chosen = replacements.get(node, node)
            new[node] = chosen.changed(inputs=tuple(new[each] for each in chosen.inputs))
        return Graph(tuple(new[node] for node in self.outputs))

    def rewritten(self, rule: Callable[[Any, Counter[Node]], Node]) -> "Graph":
        """The graph with each node replaced by `rule(node, uses)`, from the inputs onwards.

        The node's inputs have already been rewritten, and `uses` counts the readers of each node.
        """
        nodes = self.nodes()
        uses = Counter([*self.outputs, *(source for node in nodes for source in node.sources)])
        new: dict[Any, Any] = {None: None}
        for node in nodes:
            inputs = tuple(new[each] for each in node.inputs)
            new[node] = rule(node if inputs == node.inputs else node.changed(inputs=inputs), uses)
            if new[node] is not node:  # the replacement takes over the node's readers
                uses[new[node]] += uses[node]
        return Graph(tuple(new[node] for node in self.outputs))
