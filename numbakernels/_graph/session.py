"""What the parts of the tracer share while a function is being traced."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np

from .nodes import Node


class Untraceable(TypeError):
    """The function does what is valid NumPy, but what no graph can record. So it runs uncompiled."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the function cannot be traced, since {reason}.")
        self.reason = reason


class Session(NamedTuple):
    evaluate: Callable[[Sequence[Node]], list[np.ndarray]]  # on the arguments of the call that is being traced
    refusals: list[TypeError]


current: ContextVar[Session | None] = ContextVar("session", default=None)


def noted(refusal: TypeError) -> TypeError:
    """NumPy or the function may catch it, and go on to do what they would not do with real arrays."""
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
