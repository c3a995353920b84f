"""Reads from a function's bytecode which globals, attributes and modules it names."""

import dis
import functools
import types
from typing import NamedTuple


class Names(NamedTuple):
    """The names that a function's code uses, including the code of the functions that it defines."""

    globals: set[str]
    variables: set[str]  # globals and closure variables, except those that it only calls `.append` on
    attributes: set[str]  # those that it reads, and its string constants, which `getattr` may be given
    assigned: set[str]  # the attributes that it sets or deletes
    imports: set[str]
    compared: set[str]  # names that appear in a comparison, as `ndarray` does in `type(x) is np.ndarray`


@functools.lru_cache(4096)
def names_in(code: types.CodeType) -> Names:
    names = Names(*(set() for _ in Names._fields))
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for position, instruction in enumerate(instructions):
        kind, name = instruction.opname, instruction.argval
        if kind in ("IS_OP", "COMPARE_OP", "CONTAINS_OP") and "type" in code.co_names:
            names.compared.update(str(each.argval) for each in instructions[max(position - 3, 0) : position])
        if kind.endswith(("_GLOBAL", "_NAME", "_GLOBALS")) and kind != "IMPORT_NAME":
            names.globals.add(name)
        if kind.startswith("LOAD") and kind.endswith(("_GLOBAL", "_NAME", "_GLOBALS", "DEREF")):
            following = instructions[position + 1]
            if (following.opname, following.argval) not in (("LOAD_METHOD", "append"), ("LOAD_ATTR", "append")):
                names.variables.add(name)
        elif kind in ("STORE_ATTR", "DELETE_ATTR"):
            names.assigned.add(name)
        elif kind == "IMPORT_NAME":
            names.imports.add("." * instructions[position - 2].argval + name)
        elif kind.endswith(("_ATTR", "_METHOD", "IMPORT_FROM", "_CONST")):
            names.attributes.update(each for each in (name if type(name) is tuple else [name]) if type(each) is str)
    for nested in [each for each in code.co_consts if isinstance(each, types.CodeType)]:
        for own, more in zip(names, names_in(nested), strict=True):
            own.update(more)
    return names
