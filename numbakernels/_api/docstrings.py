"""Each parameter is described once, and the descriptions are written into the docstrings at import."""

import inspect
import re
import textwrap
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])
Descriptions = Mapping[str, str]  # by name: a line for the type, and then the text

_NEXT_SECTION = re.compile(r"\n(?=\w+\n---)")
_RANK = re.compile(r"[123]d")
# `$axes` stands for the spatial axes, `$letters` for them in a layout, and `$sides` for a pair of pads on each.
_RANKS = {
    "1d": {"$axes": "W", "$letters": "W", "$sides": "((left, right),)"},
    "2d": {"$axes": "H, W", "$letters": "HW", "$sides": "((top, bottom), (left, right))"},
    "3d": {"$axes": "D, H, W", "$letters": "DHW", "$sides": "((front, back), (top, bottom), (left, right))"},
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


def documented(descriptions: Descriptions) -> Callable[[Function], Function]:
    """Put a section "Parameters" before the docstring's next section. A class lists those of its constructor."""

    def decorate(function: Function) -> Function:
        if function.__doc__:  # `python -OO` drops them
            names = inspect.signature(function).parameters
            entries = [f"{name} : {_entry(descriptions[name])}" for name in names]
            section = "\n".join(["", "Parameters", "----------", *entries, "", ""])
            for placeholder, text in _RANKS[rank[0] if (rank := _RANK.search(function.__name__)) else "2d"].items():
                section = section.replace(placeholder, text)
            function.__doc__ = _NEXT_SECTION.sub(section, inspect.cleandoc(function.__doc__), 1)
        return function

    return decorate


def _entry(description: str) -> str:
    kind, _, text = inspect.cleandoc(description).partition("\n")
    return f"{kind}\n{textwrap.indent(text, '    ')}"
