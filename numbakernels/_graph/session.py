"""The state of the trace in progress, and the errors that end it because the function cannot be traced."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from .nodes import Node


class Untraceable(TypeError):
    """The function does something that is valid NumPy but that a graph cannot record, so it runs uncompiled."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the function cannot be traced, since {reason}.")
        self.reason = reason


class Session(NamedTuple):
    evaluate: Callable[[Sequence[Node]], list[np.ndarray]]  # computes nodes from the call's real arguments
    refusals: list[TypeError]


current: ContextVar[Session | None] = ContextVar("session", default=None)


def noted(refusal: TypeError) -> TypeError:
    """Records an error that is about to be raised, so that the trace fails even if something catches it.

    NumPy or the function might otherwise go on along a path that real arrays would not take.
    """
    if session := current.get():
        session.refusals.append(refusal)
    return refusal


def untraceable(reason: str) -> TypeError:
    return noted(Untraceable(reason))


@contextlib.contextmanager
def tracing(evaluate: Callable[[Sequence[Node]], list[np.ndarray]]) -> Iterator[None]:
    token = current.set(session := Session(evaluate, []))
    try:
        yield
    except Exception:
        if not any(isinstance(refusal, Untraceable) for refusal in session.refusals):
            raise
    finally:
        current.reset(token)
    if session.refusals:
        causes = (refusal for refusal in session.refusals if isinstance(refusal, Untraceable))
        raise next(causes, Untraceable("it catches the error that reading a traced array raises"))
