"""Inlines the functions that a model defines. ONNX's own inliner loses their default attributes and their opsets."""

import itertools
from collections.abc import Iterable, Iterator

import onnx

STANDARD_DOMAINS = "", "ai.onnx"


def _standard_opset(owner: onnx.ModelProto | onnx.FunctionProto, default: int) -> int:
    return max((each.version for each in owner.opset_import if each.domain in STANDARD_DOMAINS), default=default)


def _body(function: onnx.FunctionProto, call: onnx.NodeProto, prefix: str) -> Iterator[onnx.NodeProto]:
    """The function's nodes, with the call's inputs, outputs and attributes. Its inner values get the prefix."""
    if len(call.input) > len(function.input) or len(call.output) > len(function.output):
        raise ValueError(f"the function {function.name} is called with too many inputs or outputs.")
    names = {"": ""} | dict(itertools.zip_longest(function.input, call.input, fillvalue=""))
    attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
    repeated = []  # outputs that are also inputs or earlier outputs, and so have a name already
    for inner, outer in zip(function.output, call.output, strict=False):
        if outer and names.setdefault(inner, outer) != outer:
            repeated.append(onnx.helper.make_node("Identity", [names[inner]], [outer]))
    for node in function.node:
        inputs, outputs = ([names.get(name, prefix + name) for name in each] for each in (node.input, node.output))
        copy = onnx.helper.make_node(node.op_type, inputs, outputs, domain=node.domain, overload=node.overload)
        for attribute in node.attribute:
            source = attributes.get(attribute.ref_attr_name) if attribute.ref_attr_name else attribute
            if source is not None:
                copy.attribute.append(source)
                copy.attribute[-1].name = attribute.name
        yield copy
    yield from repeated


def inlined(model: onnx.ModelProto) -> Iterator[tuple[onnx.NodeProto, int]]:
    """The model's nodes with all calls inlined, each with its opset. The default is the newest, as in ONNX Runtime."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    calls = itertools.count()

    def expanded(nodes: Iterable[onnx.NodeProto], opset: int, callers: tuple) -> Iterator[tuple[onnx.NodeProto, int]]:
        for node in nodes:
            if (function := functions.get(key := (node.domain, node.op_type, node.overload))) is None:
                yield node, opset
            elif key in callers:
                raise ValueError(f"the function {function.name} calls itself.")
            else:
                body = _body(function, node, f"{function.name} (call {next(calls)}): ")
                yield from expanded(body, _standard_opset(function, opset), (*callers, key))

    return expanded(model.graph.node, _standard_opset(model, onnx.defs.onnx_opset_version()), ())
