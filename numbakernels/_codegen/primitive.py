"""Defines *primitives*: Python functions that emit LLVM instructions in the place where a kernel calls them."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import lower_builtin

from .code import Code, Value
from .job import JobReader, JobType
from .numba_internals import AbstractTemplate, infer_global, unpack_tuple
from .types import TABLE, VectorType


def plain(kind: types.Type) -> types.Type:
    """Maps integer literals and booleans to int64, so that a function is not compiled again for each of them."""
    if isinstance(kind, types.BaseNamedTuple):
        return types.BaseTuple.from_types([plain(member) for member in kind], kind.instance_class)
    return types.int64 if isinstance(kind, types.IntegerLiteral | types.Boolean) else kind


def define(function: Any, returns: Callable[..., Any], lower: Callable[..., Any], *pattern: Any) -> None:
    """Teach Numba `function`. `returns` maps argument types to the result's, or to None."""

    class Template(AbstractTemplate):
        key = function

        def generic(self, args: tuple, keywords: dict) -> Any:
            kinds = [plain(kind) for kind in args]
            result = None if keywords else returns(*kinds)
            return None if result is None else result(*kinds)

    infer_global(function, types.Function(Template))
    lower_builtin(function, *(pattern or [types.VarArg(types.Any)]))(lower)


def _unwrap(code: Code, kind: types.Type, value: Value) -> Any:
    if isinstance(kind, JobType):
        return JobReader(code, kind, value)
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class(*unpack_tuple(code.builder, value, len(kind)))
    return value


def lowering(emit: Callable[..., Value]) -> Callable[..., Value]:
    """The first argument with an element type decides which vectors `emit` works on."""

    def lower(context: Any, builder: Any, signature: Any, args: list[Value]) -> Value:
        lead = next((kind for kind in signature.args if hasattr(kind, "element")), TABLE)
        code = Code(builder, lead.element, lead.lanes if isinstance(lead, VectorType) else lead.element.lanes)
        result = emit(code, *(_unwrap(code, *pair) for pair in zip(signature.args, args, strict=True)))
        return context.get_dummy_value() if result is None else result

    return lower


def primitive(returns: Any = types.none) -> Callable[[Callable[..., Value]], Callable[..., Any]]:
    """Kernels call `emit(code, *args)` as `emit(*args)`.

    `returns` is the result's type, or a function from the first argument's type to it.
    """

    def result_type(*kinds: types.Type) -> types.Type:
        return returns if isinstance(returns, types.Type) else returns(kinds[0])

    def register(emit: Callable[..., Value]) -> Callable[..., Any]:
        define(emit, result_type, lowering(emit))
        return emit

    return register
