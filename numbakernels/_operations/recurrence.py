"""The Operation that steps through time in an RNN, a GRU or an LSTM, once the input has met its weights."""

import math
from typing import NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from .dtypes import FLOAT32, FLOAT64, native
from .image import output_view

RNN, GRU, LSTM = range(3)


class Cell(NamedTuple):
    """How many of each a kind of cell has."""

    gates: int  # in ONNX's order, with the sum that proposes the new state last
    states: int
    functions: int


CELLS = {RNN: Cell(1, 1, 1), GRU: Cell(3, 1, 2), LSTM: Cell(4, 2, 3)}


class GateFunction(NamedTuple):
    """One of ONNX's activations, by its name in lower case."""

    name: str
    alpha: float = 0
    beta: float = 0


class RecurrenceArguments(NamedTuple):
    kind: int
    directions: int
    reverses: bool  # whether the first direction runs backwards. A second always does.
    functions: tuple[GateFunction, ...]  # those of each direction in turn
    clip: float = math.inf
    input_forget: bool = False
    linear_before_reset: bool = False
    prepacked: bool = False
    is_cold: bool = False

    def describe(
        self,
        x: View,
        weight: View,
        cell_weights: View | None,
        lengths: View | None,
        initial_hidden: View | None,
        initial_cell: View | None,
        out: View | None,
    ) -> "Recurrence":
        """The caller has checked the shapes, and checks the values of `lengths` before each run."""
        if (dtype := native(x.dtype)) not in (FLOAT32, FLOAT64):
            raise TypeError(f"a recurrent layer needs floats, got {x.dtype}.")
        steps, batch, _ = x.shape
        result = Result((CELLS[self.kind].states + steps, batch, self.directions, weight.shape[1]), dtype)
        y = output_view(result, out)
        return Recurrence(self, x, weight, cell_weights, lengths, initial_hidden, initial_cell, y, result)


class Recurrence(NamedTuple):
    """`y` holds the final states, and then the hidden state after each step. It is 0 past a sequence's end.

    The final states of an empty sequence are 0 too, as in ONNX Runtime.
    """

    settings: RecurrenceArguments
    x: View  # (steps, batch, directions * gates * units): the input's share of each gate's sum, with the biases
    weight: View  # (directions * gates * units, units)
    # (directions, n, units): an LSTM's three peepholes, or the bias that a GRU adds before its reset
    cell_weights: View | None
    lengths: View | None
    initial_hidden: View | None  # (directions, batch, units)
    initial_cell: View | None
    y: View  # (states + steps, batch, directions, units), and dense
    result: Result

    @property
    def cell(self) -> Cell:
        return CELLS[self.settings.kind]

    @property
    def prepacked(self) -> bool:
        return self.settings.prepacked
