"""Writes the docstrings' sections "Parameters" and "Returns" at import, from descriptions that functions share."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from .._operations.arguments import SIDES

Function = TypeVar("Function", bound=Callable[..., Any])
Descriptions = Mapping[str, str]  # by name: a line for the type, and then the text

_NEXT_SECTION = re.compile(r"\n(?=\w+\n---)")
_RANK = re.compile(r"[123](?=d)")
# In a description, `$axes` and `$outputs` stand for the spatial axes of the input and of the result, `$letters` for
# those axes in a layout's name, and `$sides` for a pair of pads on each. The function's name gives the rank.
_PLACEHOLDERS = {
    1: {"$axes": "W", "$outputs": "W_out", "$letters": "W", "$sides": SIDES[1]},
    2: {"$axes": "H, W", "$outputs": "H_out, W_out", "$letters": "HW", "$sides": SIDES[2]},
    3: {"$axes": "D, H, W", "$outputs": "D_out, H_out, W_out", "$letters": "DHW", "$sides": SIDES[3]},
}
WINDOWS: Descriptions = {
    "x": """array_like
        The input: `(*batch, C, $axes)`, or `(*batch, $axes, C)` if channels come last.""",
    "kernel_size": """int or sequence of int
        The size of a window, for all spatial axes or for each.""",
    "stride": """int or sequence of int
        The step between windows.""",
    "padding": """int, sequence or {"valid", "same", "same_lower", "full"}
        Cells added on each side: one count for all, one for each axis, or
        `$sides`. "same" gives `ceil(size / stride)` outputs
        with the odd cell at the end, and "same_lower" with it at the start.""",
    "dilation": """int or sequence of int
        The step between the cells of a window.""",
    "layout": """{"NC$letters", "N$lettersC"}
        Whether channels come first or last, in the input and the result. The N may be left out.""",
    "out": """ndarray, optional
        Where to put the result. It must have the result's shape and dtype.""",
}


def documented(descriptions: Descriptions, returns: str | None = None) -> Callable[[Function], Function]:
    """Put a section "Parameters" before the docstring's first section. A class lists those of its constructor.

    `returns` adds a section "Returns". It describes each result like a parameter, with a blank line between results.
    """

    def decorate(function: Function) -> Function:
        if function.__doc__:  # `python -OO` drops them
            names = inspect.signature(function).parameters
            lines = ["", "Parameters", "----------", *(f"{name} : {_entry(descriptions[name])}" for name in names)]
            if returns:
                lines += "", "Returns", "-------", *map(_entry, returns.split("\n\n"))
            sections, rank = "\n".join([*lines, "", ""]), _RANK.search(function.__name__)
            for placeholder, text in _PLACEHOLDERS[int(rank[0]) if rank else 2].items():
                sections = sections.replace(placeholder, text)
            function.__doc__ = _NEXT_SECTION.sub(sections, inspect.cleandoc(function.__doc__), 1)
        return function

    return decorate


def _entry(description: str) -> str:
    kind, _, text = inspect.cleandoc(description).partition("\n")
    return f"{kind}\n{textwrap.indent(text, '    ')}"
