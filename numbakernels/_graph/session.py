"""The state of the trace in progress, and the errors that end it because the function cannot be traced."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from .nodes import Node
from .numbers import Ledger, Number, pinned


class Untraceable(TypeError):
    """The function does something that is valid NumPy but that a graph cannot record, so it runs uncompiled."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"the function cannot be traced, since {reason}.")
        self.reason = reason


class NeedsValues(TypeError):
    """The function must be traced on its sizes and floats themselves, rather than on Numbers."""


class Guess(NamedTuple):
    """A NumPy step, whose results' shapes were guessed from these Numbers. Running the step checks the guess."""

    function: Callable[..., Any]
    numbers: list[Number]


class Session(NamedTuple):
    evaluate: Callable[[Sequence[Node]], list[np.ndarray]]  # computes nodes from the call's real arguments
    ledger: Ledger
    has_numbers: bool
    inputs: list[Node]  # those of the arrays, and then those of the ledger's `arrays`
    guesses: list[Guess]
    refusals: list[TypeError]


current: ContextVar[Session | None] = ContextVar("session", default=None)


def active() -> Session:
    session = current.get()
    assert session is not None
    return session


def has_numbers() -> bool:
    return (session := current.get()) is not None and session.has_numbers


def pinning_on_error(record: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator. Checks look at the sizes in hand without guards, so a function that catches an error pins them."""

    @functools.wraps(record)
    def run(*args: Any, **keywords: Any) -> Any:
        try:
            return record(*args, **keywords)
        except Exception:
            if session := current.get():
                pinned([session.ledger.extents, session.ledger.floats])
            raise

    return run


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
def tracing(session: Session) -> Iterator[None]:
    token = current.set(session)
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
