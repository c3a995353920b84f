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

from . import WITHOUT_ALLOCATOR, find, stack_slots, target_context

_read_bytecode = functools.lru_cache(8)(find("numba.core.compiler:run_frontend"))
_infer_types = find("numba.core.typed_passes:type_inference_stage")
_describe = find("numba.core.funcdesc:PythonFunctionDescriptor.from_specialized_function")
_Flags = find("numba.core.compiler:Flags")
_parse_options = find("numba.core.cpu:CPUTargetOptions.parse_as_flags")
_context_for_flags = find("numba.core.compiler:_make_subtarget")
_FlagStack = find("numba.core.targetconfig:ConfigStack")
_Assign = find("numba.core.ir:Assign")
_NumbasLowering: Any = find("numba.core.lowering:Lower")
for _method in ("emit_environment_object", "lower_block", "lower_assign", "lower_binop", "alloca", "_cast_var"):
    find(f"numba.core.lowering:Lower.{_method}")
for _method in ("call_internal_no_propagate", "add_linking_libs", "push_code_library"):
    find(f"numba.core.base:BaseContext.{_method}")
for _method in ("_ensure_finalized", "_get_module_for_linking", "get_llvm_str"):
    find(f"numba.core.codegen:JITCodeLibrary.{_method}")

# All named, because a callee otherwise inherits its caller's options.
OPTIONS: dict[str, Any] = {"fastmath": False, "error_model": "numpy", "boundscheck": False, **WITHOUT_ALLOCATOR}
SUBSTITUTES: dict[Any, Any] = {}  # what kernels get for a built-in function or an operator
_numbers = itertools.count()


class _Typing:
    """Numba's typing context with a cache. Without one it tries every template for each use of an operator."""

    def __init__(self, context: Any) -> None:
        self._context, self.resolve_getattr = context, functools.cache(context.resolve_getattr)
        self._signature = functools.cache(lambda function, kinds: context.resolve_function_type(function, kinds, {}))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, kinds: Any, keywords: dict) -> Any:
        assert not keywords, "kernels pass their arguments by position"
        return self._signature(function, tuple(kinds))

    def resolve_value_type(self, value: Any) -> Any:
        return self._context.resolve_value_type(SUBSTITUTES.get(value, value) if callable(value) else value)


class _Lowering(_NumbasLowering):
    """Numba's lowering, without what kernels never use: reference counts, debug information and literal operators."""

    def emit_environment_object(self) -> None:
        pass

    def lower_block(self, block: Any) -> None:
        for statement in block.body:
            self.loc = statement.loc
            if not isinstance(statement, _Assign):
                self.lower_inst(statement)
                continue
            name = statement.target.name
            value = self.lower_assign(self.typeof(name), statement)
            if name in self._singly_assigned_vars:
                self._blk_local_varmap[name] = value
            else:
                self.builder.store(value, self.getvar(name))

    def alloca(self, name: str, kind: Any) -> Any:
        return stack_slots(self.builder, self.context.get_value_type(kind))

    def lower_binop(self, kind: Any, expression: Any, operator: Any) -> Any:
        signature, typing = self.fndesc.calltypes[expression], self.context.typing_context
        function = typing.resolve_value_type(operator)
        emit = self.context.get_function(function, typing.resolve_function_type(function, signature.args, {}))
        result = emit(self.builder, list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args)))
        return self.context.cast(self.builder, result, signature.return_type, kind)


@functools.cache
def _context_and_flags() -> tuple[Any, Any]:
    context, flags = target_context(), _Flags()
    _parse_options(flags, OPTIONS | {"nopython": True})
    return _context_for_flags(context, flags).subtarget(typing_context=_Typing(context.typing_context)), flags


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
            _Lowering(context, self, self._description, body).lower()
        # A call needs neither, and the garbage collector would go through both again and again.
        self._description.typemap = self._description.calltypes = None

    def call(self, context: Any, builder: ir.IRBuilder, args: list[Any]) -> Any:
        context.add_linking_libs([self])
        return self._emit_call(context, builder, args)

    def _emit_call(self, context: Any, builder: ir.IRBuilder, args: Any) -> Any:
        signature = self.return_type(*self._description.argtypes)
        return context.call_internal_no_propagate(builder, self._description, signature, args)[1]

    def exported(self, symbol: str, returns: Any) -> list[str]:
        """The IR modules of a C function named `symbol`, which wraps this one."""
        context, module = _context_and_flags()[0], self.create_ir_module(symbol)
        result, *args = map(context.get_value_type, (returns, *self._description.argtypes))
        function = ir.Function(module, ir.FunctionType(result, args), symbol)
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(context.cast(builder, self._emit_call(context, builder, function.args), self.return_type, returns))
        return [str(module), *self._modules()]

    def _modules(self) -> list[str]:
        """Its own IR and that of all its callees. A library of Numba's already holds its callees."""
        called = (each._modules() if isinstance(each, Inlined) else [each.get_llvm_str()] for each in self._callees)
        in_order = [self._text, *itertools.chain.from_iterable(called)]
        return list(dict.fromkeys(reversed(in_order)))[::-1]

    # Numba calls these on a library while it lowers a function into it.

    def create_ir_module(self, name: str) -> ir.Module:
        return target_context().create_module(name)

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
