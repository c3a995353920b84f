"""Inlines the functions that a model defines, and gives every value in its subgraphs a name that no other has.

ONNX's own inliner loses the functions' default attributes and their opsets.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import onnx

from .._operations.arguments import UnsupportedError

STANDARD_DOMAINS = "", "ai.onnx"
MOST_NESTING = 24


class Scope(NamedTuple):
    """How to read the nodes of one graph, or of one call of a function."""

    opset: int
    rename: Callable[[str], str] = str  # from a name in those nodes to the name in the whole model
    attributes: Mapping[str, onnx.AttributeProto] = {}  # of the call
    callers: tuple = ()
    depth: int = 0  # the subgraphs that it lies in


def _standard_opset(owner: onnx.ModelProto | onnx.FunctionProto, default: int) -> int:
    return max((each.version for each in owner.opset_import if each.domain in STANDARD_DOMAINS), default=default)


def _with_attributes(node: onnx.NodeProto, scope: Scope) -> onnx.NodeProto:
    """The node, with the call's attributes in the place of its references to them."""
    if not any(attribute.ref_attr_name for attribute in node.attribute):
        return node
    copy = onnx.helper.make_node(node.op_type, node.input, node.output, domain=node.domain, overload=node.overload)
    for attribute in node.attribute:
        source = scope.attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
        if source is not None:
            copy.attribute.append(source)
            copy.attribute[-1].name = attribute.name
    return copy


class Scopes:
    def __init__(self, model: onnx.ModelProto) -> None:
        """A model that names no standard opset has the newest, as in ONNX Runtime."""
        self.outermost = Scope(_standard_opset(model, onnx.defs.onnx_opset_version()))
        self._functions = {(each.domain, each.name, each.overload): each for each in model.functions}
        self._numbers = itertools.count()

    def of_subgraph(self, graph: onnx.GraphProto, outer: Scope) -> Scope:
        if outer.depth >= MOST_NESTING:
            raise UnsupportedError(f"the model nests its branches and loops more than {MOST_NESTING} deep.")
        prefix = f"{graph.name} (subgraph {next(self._numbers)}): "
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for node in graph.node for name in node.output if name)
        return outer._replace(
            rename=lambda name: prefix + name if name in own else outer.rename(name), depth=outer.depth + 1
        )

    def inlined(self, nodes: Iterable[onnx.NodeProto], scope: Scope) -> Iterator[tuple[onnx.NodeProto, Scope]]:
        for given in nodes:
            node = _with_attributes(given, scope)
            if (function := self._functions.get(key := (node.domain, node.op_type, node.overload))) is None:
                yield node, scope
            elif key in scope.callers:
                raise ValueError(f"the function {function.name} calls itself.")
            else:
                yield from self._body(function, node, scope._replace(callers=(*scope.callers, key)))

    def _body(
        self, function: onnx.FunctionProto, call: onnx.NodeProto, outer: Scope
    ) -> Iterator[tuple[onnx.NodeProto, Scope]]:
        if len(call.input) > len(function.input) or len(call.output) > len(function.output):
            raise ValueError(f"the function {function.name} is called with too many inputs or outputs.")
        prefix = f"{function.name} (call {next(self._numbers)}): "
        names = {"": ""} | dict(itertools.zip_longest(function.input, map(outer.rename, call.input), fillvalue=""))
        repeated = []  # outputs that are also inputs or earlier outputs, and so have a name already
        for inner, name in zip(function.output, map(outer.rename, call.output), strict=False):
            if name and names.setdefault(inner, name) != name:
                repeated.append(onnx.helper.make_node("Identity", [names[inner]], [name]))
        scope = outer._replace(
            opset=_standard_opset(function, outer.opset),
            rename=lambda name: names.get(name, prefix + name),
            attributes={each.name: each for each in (*function.attribute_proto, *call.attribute)},
        )
        yield from self.inlined(function.node, scope)
        yield from ((node, Scope(scope.opset)) for node in repeated)
