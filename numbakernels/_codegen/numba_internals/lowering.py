"""Numba's lowering, changed to write few instructions, since a first call pays for each in Python and again in LLVM.

It leaves out what kernels never use: reference counts, debug information and literal operators. A kernel's function
takes the addresses of its result and of an exception, as Numba's do, and then its arguments, with tuples kept whole.
"""

from collections import Counter
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types

from . import declare_function, find, stack_slots

_Assign, _Return = find("numba.core.ir:Assign"), find("numba.core.ir:Return")
_control_flow = find("numba.core.analysis:compute_cfg_from_blocks")
_EXCEPTION = find("numba.core.callconv:excinfo_ptr_t")
_NumbasLowering: Any = find("numba.core.lowering:Lower")
for _method in (
    *("init", "emit_environment_object", "setup_function", "extract_function_arguments", "lower_block"),
    *("lower_assign", "lower_binop", "lower_call", "loadvar", "_cast_var"),
):
    find(f"numba.core.lowering:Lower.{_method}")

_STATUS = ir.IntType(32)


def _declared(context: Any, module: ir.Module, description: Any) -> ir.Function:
    result, *args = map(context.get_value_type, (description.restype, *description.argtypes))
    kind = ir.FunctionType(_STATUS, [result.as_pointer(), _EXCEPTION.as_pointer(), *args])
    return declare_function(module, kind, description.mangled_name)


def call(context: Any, builder: ir.IRBuilder, description: Any, args: Any) -> ir.Value:
    """Calls a function that `Lowering` wrote. Kernels raise nothing, so its status is ignored."""
    with builder.goto_entry_block():
        result, exception = builder.alloca(context.get_value_type(description.restype)), builder.alloca(_EXCEPTION)
    builder.call(_declared(context, builder.module, description), [result, exception, *args])
    return context.get_dummy_value() if description.restype == types.none else builder.load(result)


class _Builder(ir.IRBuilder):
    def extract_value(self, agg: ir.Value, idx: Any, name: str = "") -> ir.Value:
        """A member of a tuple that was built in this function is at hand already."""
        inner = agg
        while isinstance(inner, ir.InsertValue) and isinstance(idx, int) and len(inner.indices) == 1:
            if inner.indices[0] == idx:
                return inner.value
            inner = inner.aggregate
        return super().extract_value(agg, idx, name)


class _Assignment(NamedTuple):
    value: ir.Value
    label: int  # of its block in Numba's IR
    block: ir.Block  # in LLVM's


class Lowering(_NumbasLowering):
    """A variable gets a slot on the stack only if it is read where its value may have come by several paths."""

    def init(self) -> None:
        blocks = self.func_ir.blocks
        self._dominators = _control_flow(blocks).dominators()
        self._labels = {id(block): label for label, block in blocks.items()}
        self._assignments = Counter(
            each.target.name for block in blocks.values() for each in block.body if isinstance(each, _Assign)
        )
        self._slots: dict[str, ir.Value] = {}
        self._in_block: dict[str, ir.Value] = {}  # the values that the current block has read or assigned
        self._unstored: dict[str, _Assignment] = {}

    def emit_environment_object(self) -> None:
        pass

    def setup_function(self, description: Any) -> None:
        self.function = _declared(self.context, self.module, description)
        self.function.attributes.add("alwaysinline")
        self.builder = _Builder(self.function.append_basic_block())

    def extract_function_arguments(self) -> None:
        self.fnargs = self.function.args[2:]

    def lower_block(self, block: Any) -> None:
        self._label, self._in_block = self._labels[id(block)], {}
        for statement in block.body:
            self.loc = statement.loc
            if isinstance(statement, _Assign):
                self._assign(statement.target.name, self.lower_assign(self.typeof(statement.target.name), statement))
            elif isinstance(statement, _Return):
                if self.fndesc.restype != types.none:
                    self.builder.store(self.loadvar(statement.value.name), self.function.args[0])
                self.builder.ret(_STATUS(0))
            else:
                self.lower_inst(statement)

    def _slot(self, name: str) -> ir.Value:
        if name not in self._slots:
            self._slots[name] = stack_slots(self.builder, self.context.get_value_type(self.typeof(name)))
        return self._slots[name]

    def _assign(self, name: str, value: ir.Value) -> None:
        self._in_block[name] = value
        if self._assignments[name] == 1 and name not in self._slots:
            self._unstored[name] = _Assignment(value, self._label, self.builder.block)
        else:
            self.builder.store(value, self._slot(name))

    def loadvar(self, name: str) -> ir.Value:
        """A variable with one assignment is that very value, in all the blocks which the assignment dominates.

        If any other block reads it, it gets a slot after all, and a store at the end of the block that assigned it.
        """
        if name in self._in_block:
            return self._in_block[name]
        if name in self._unstored:
            value, label, block = self._unstored[name]
            if label in self._dominators[self._label]:
                return value
            del self._unstored[name]
            slot = self._slot(name)
            with self.builder.goto_block(block):
                self.builder.store(value, slot)
        self._in_block[name] = self.builder.load(self._slot(name))
        return self._in_block[name]

    def _apply(self, function: Any, signature: Any, operands: Any, kind: Any) -> ir.Value:
        emit = self.context.get_function(function, signature)
        result = emit(self.builder, list(map(self._cast_var, operands, signature.args)))
        if signature.return_type == types.none:
            return self.context.get_dummy_value()
        return self.context.cast(self.builder, result, signature.return_type, kind)

    def lower_binop(self, kind: Any, expression: Any, operator: Any) -> ir.Value:
        typing = self.context.typing_context
        function = typing.resolve_value_type(operator)
        signature = typing.resolve_function_type(function, self.fndesc.calltypes[expression].args, {})
        return self._apply(function, signature, (expression.lhs, expression.rhs), kind)

    def lower_call(self, kind: Any, expression: Any) -> ir.Value:
        """Numba's version formats a debug message for every call, so it gets only the unusual ones."""
        function, signature = self.typeof(expression.func.name), self.fndesc.calltypes[expression]
        is_plain = isinstance(function, types.Function | types.NamedTupleClass) and not expression.vararg
        if not is_plain or isinstance(signature.return_type, types.Phantom) or signature.pysig:
            return super().lower_call(kind, expression)
        return self._apply(function, signature, expression.args, kind)
