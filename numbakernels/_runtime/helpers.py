"""Runs a launch on the calling thread and on *helpers*: threads of our own, for when Numba's cannot be used.

Each helper has a mailbox. The caller posts an offer of work to free ones, starts on the work itself, and then takes
back the offers that nobody accepted. So a helper that is late, busy or missing only leaves more to the caller. Helpers
are plain threads of the system that never take the GIL, and they last as long as the process.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba

from .._codegen import interrupts
from .._codegen.builtin import builtin
from .._codegen.calls import table_at
from .._codegen.jit import kernel
from .._codegen.numba_internals import compiler_lock
from .._codegen.system import (
    acquire_lock,
    compare_and_swap,
    microseconds,
    new_lock,
    read_shared,
    release_lock,
    unbox_integer,
    yield_core,
)
from .._codegen.types import Table
from .._codegen.units import Unit
from .launch import begin, join, pause, state_of, work
from .watch import return_to_python

MAX_THREADS = 1024
# The board counts the helpers in its first slot. Their mailboxes follow, each on cache lines of its own.
_MAILBOX_SLOTS = 16
_MAIL, _LOCK = range(2)
_FREE, _ASLEEP = 0, 2  # any other mail is an offer: the address of a driver's arguments
_ACCEPTED = 1  # added to an offer while the helper is at work on it
_AWAKE_MICROSECONDS = 250  # enough for the Python between two layers


@kernel
def _await_offer(mailbox: Table) -> int:
    """Polls the mailbox for a while, and then sleeps by waiting for a lock that it already holds."""
    bedtime = microseconds() + _AWAKE_MICROSECONDS
    while True:
        offer = read_shared(mailbox + _MAIL)
        if offer != _FREE:
            return offer
        if microseconds() < bedtime:
            yield_core()
        elif compare_and_swap(mailbox + _MAIL, _FREE, _ASLEEP):
            acquire_lock(mailbox[_LOCK], 1)
            bedtime = microseconds() + _AWAKE_MICROSECONDS


def _serve(address: int) -> None:
    mailbox = table_at(address)
    mailbox[_LOCK] = new_lock()
    acquire_lock(mailbox[_LOCK], 1)
    while True:
        offer = _await_offer(mailbox)
        if compare_and_swap(mailbox + _MAIL, offer, offer + _ACCEPTED):
            join(offer)
            compare_and_swap(mailbox + _MAIL, offer + _ACCEPTED, _FREE)


@kernel
def _invite(board: Table, offer: int, wanted: int) -> int:
    """Posts the offer to `wanted` idle helpers, and returns how many mailboxes it tried."""
    tried = 0
    while wanted and tried < read_shared(board):
        tried += 1
        mailbox = board + tried * _MAILBOX_SLOTS
        if compare_and_swap(mailbox + _MAIL, _FREE, offer):
            wanted -= 1
        elif compare_and_swap(mailbox + _MAIL, _ASLEEP, offer):
            release_lock(mailbox[_LOCK])
            wanted -= 1
    return tried


@kernel
def _dismiss(board: Table, offer: int, tried: int) -> None:
    """Takes back the offers, and waits for the helpers that accepted. After this none touches the call's memory."""
    for number in range(1, tried + 1):
        mail, spins = board + (number * _MAILBOX_SLOTS + _MAIL), 0
        compare_and_swap(mail, offer, _FREE)
        while read_shared(mail) == offer + _ACCEPTED:
            spins = pause(spins)


def drive_with_helpers(owner: int, arguments: int, count: int) -> int:
    board = table_at(unbox_integer(owner))
    tried = _invite(board, arguments, begin(arguments) - 1)
    work(arguments, 0)
    _dismiss(board, arguments, tried)
    return return_to_python(state_of(arguments))


def _python_function(name: str, returns: Any) -> Callable[[int, int], int]:
    return ctypes.PYFUNCTYPE(returns, ctypes.c_size_t, ctypes.c_size_t)((name, ctypes.pythonapi))


# Never freed, since a helper may still be looking at it while the interpreter shuts down.
_BOARD = _python_function("PyMem_RawCalloc", ctypes.c_size_t)(MAX_THREADS, 8 * _MAILBOX_SLOTS)
_started = ctypes.c_int64.from_address(_BOARD)
_start_thread = _python_function("PyThread_start_new_thread", ctypes.c_long)  # gives -1 if it cannot


@functools.cache
def driver() -> Callable[..., Any]:
    return builtin(drive_with_helpers, _BOARD)


def serve_address() -> int:
    return Unit(_serve, numba.none(numba.int64)).address()


def hire(count: int) -> None:
    """Starts helpers until there are `count`, or until the system refuses another thread."""
    if _started.value < count:
        with interrupts.held(), compiler_lock:
            serve = serve_address()
            while _started.value < count:
                if _start_thread(serve, _BOARD + 8 * _MAILBOX_SLOTS * (_started.value + 1)) == -1:
                    return
                _started.value += 1


def forget() -> None:
    """Empties the mailboxes in the child of a fork, which has none of its parent's threads."""
    ctypes.memset(_BOARD, 0, 8 * _MAILBOX_SLOTS * (_started.value + 1))
