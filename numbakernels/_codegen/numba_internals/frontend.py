"""From a Python function to LLVM IR, by the three stages of Numba that kernels need: bytecode, typing and lowering.

Numba's whole pipeline takes four times as long. It would rewrite array expressions and closures, which kernels lack,
and then optimise each function alone and make machine code that nothing calls. Without its pass for SSA form, a
variable of a kernel keeps one type.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from . import WITHOUT_ALLOCATOR, find, lowering, target_context

_identify = find("numba.core.bytecode:FunctionIdentity.from_function")
_ByteCode = find("numba.core.bytecode:ByteCode")
_NumbasInterpreter: Any = find("numba.core.interpreter:Interpreter")
find("numba.core.interpreter:Interpreter.post_process")
_lists_to_tuples = find("numba.core.interpreter:peep_hole_list_to_tuple")
_infer_types = find("numba.core.typed_passes:type_inference_stage")
_describe = find("numba.core.funcdesc:PythonFunctionDescriptor.from_specialized_function")
_Flags = find("numba.core.compiler:Flags")
_parse_options = find("numba.core.cpu:CPUTargetOptions.parse_as_flags")
_context_for_flags = find("numba.core.compiler:_make_subtarget")
_FlagStack = find("numba.core.targetconfig:ConfigStack")
for _method in ("get_function", "get_getattr", "add_linking_libs", "push_code_library"):
    find(f"numba.core.base:BaseContext.{_method}")
for _method in ("_ensure_finalized", "_get_module_for_linking", "get_llvm_str"):
    find(f"numba.core.codegen:JITCodeLibrary.{_method}")

# All named, because a callee otherwise inherits its caller's options.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "boundscheck": False, **WITHOUT_ALLOCATOR}
SUBSTITUTES: dict[Any, Any] = {}  # what kernels get for a built-in function or an operator
_numbers = itertools.count()


class _Interpreter(_NumbasInterpreter):
    def post_process(self, peepholes: Any, body: Any) -> Any:
        """The other peepholes are for `with`, dictionaries and keyword arguments, which kernels lack."""
        return _lists_to_tuples(body)


@functools.lru_cache(8)
def _read_bytecode(function: Callable[..., Any]) -> Any:
    identity = _identify(function)
    return _Interpreter(identity).interpret(_ByteCode(identity))


class _Typing:
    """Numba's typing context with a cache. Without one it tries every template for each use of an operator."""

    def __init__(self, context: Any) -> None:
        self._context, self.resolve_getattr = context, functools.cache(context.resolve_getattr)
        self._type_of_function = functools.cache(context.resolve_value_type)
        self._signature = functools.cache(lambda function, kinds: context.resolve_function_type(function, kinds, {}))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: dict) -> Any:
        assert not keywords, "kernels pass their arguments by position"
        return self._signature(function, tuple(kinds))

    def resolve_value_type(self, value: Any) -> Any:
        if callable(value):
            return self._type_of_function(SUBSTITUTES.get(value, value))
        return self._context.resolve_value_type(value)


@functools.cache
def _context_and_flags() -> tuple[Any, Any]:
    context, flags = target_context(), _Flags()
    _parse_options(flags, OPTIONS | {"nopython": True})
    context = _context_for_flags(context, flags).subtarget(typing_context=_Typing(context.typing_context))
    # Numba searches for these anew at each use.
    context.get_function, context.get_getattr = map(functools.cache, (context.get_function, context.get_getattr))
    return context, flags


@functools.cache
def _triple_and_layout() -> tuple[str, str]:
    module = target_context().create_module("")
    return module.triple, module.data_layout


def link(modules: list[str], context: llvm.ContextRef | None = None) -> llvm.ModuleRef:
    """Links modules of IR into one. Each must come before those that it calls."""
    linked, *others = (llvm.parse_assembly(module, context) for module in modules)
    for other in others:
        linked.link_in(other)
    return linked


class Inlined:
    """The IR of `function` for these argument types. It poses as a code library, so that Numba can link it in."""

    def __init__(self, function: Callable[..., Any], kinds: tuple) -> None:
        (context, flags), body, name = _context_and_flags(), _read_bytecode(function), f"kernel{next(_numbers)}"
        self._callees: list[Any] = []
        context.refresh()  # for what was defined since the last time
        context.typing_context.refresh()
        with _FlagStack().enter(flags), context.push_code_library(self):
            variables, self.return_type, calls, _ = _infer_types(context.typing_context, context, body, kinds, None)
            self._description = _describe(
                body, variables, self.return_type, calls, lambda *_, **__: name, inline=True, noalias=False, abi_tags=()
            )
            lowering.Lowering(context, self, self._description, body).lower()
        # A call needs neither, and the garbage collector would go through both again and again.
        self._description.typemap = self._description.calltypes = None

    def call(self, context: Any, builder: ir.IRBuilder, args: list[Any]) -> Any:
        context.add_linking_libs([self])
        return lowering.call(context, builder, self._description, args)

    def exported(self, symbol: str, returns: Any) -> list[str]:
        """The IR modules of a C function named `symbol`, which wraps this one."""
        context, module = _context_and_flags()[0], self.create_ir_module(symbol)
        result, *args = map(context.get_value_type, (returns, *self._description.argtypes))
        function = ir.Function(module, ir.FunctionType(result, args), symbol)
        builder = ir.IRBuilder(function.append_basic_block())
        value = lowering.call(context, builder, self._description, function.args)
        builder.ret(context.cast(builder, value, self.return_type, returns))
        return [str(module), *self._modules()]

    def _modules(self) -> list[str]:
        """Its own IR and that of all its callees. A library of Numba's already holds its callees."""
        called = (each._modules() if isinstance(each, Inlined) else [each.get_llvm_str()] for each in self._callees)
        in_order = [self._text, *itertools.chain.from_iterable(called)]
        return list(dict.fromkeys(reversed(in_order)))[::-1]

    # Numba calls these on a library while it lowers a function into it.

    def create_ir_module(self, name: str) -> ir.Module:
        module = ir.Module(name)
        module.triple, module.data_layout = _triple_and_layout()
        return module

    def add_ir_module(self, module: ir.Module) -> None:
        self._text = str(module)

    def add_linking_library(self, library: Any) -> None:
        if library not in self._callees:
            self._callees.append(library)

    # Numba uses these when it links a library into a function that its own pipeline compiles.

    _reload_init = ()

    def _ensure_finalized(self) -> None:
        pass

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        module = link(self._modules())
        for function in module.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        return module
