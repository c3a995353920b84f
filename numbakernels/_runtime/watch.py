"""Lets Ctrl-C stop a launch. A launch's *watch* is a few shared slots that record whether it was interrupted.

Python runs its signal handlers on the main thread alone. While that thread works on a launch, it takes the GIL now and
then to run them. If one raises, every worker drops its work, and the launch ends with that exception.
"""

from .._codegen.jit import kernel
from .._codegen.system import (
    acquire_gil,
    box_integer,
    fetch_and_add,
    microseconds,
    read_shared,
    release_gil,
    run_signal_handlers,
    thread_id,
)
from .._codegen.types import Table
from .._codegen.vectors import present

_INTERRUPTED, _WATCHER, _THREAD_STATE, _NEXT_LOOK, WATCH_SLOTS = range(5)
_PERIOD_MICROSECONDS = 100_000


@kernel
def leave_python(watch: Table, heeds_signals: int) -> None:
    watch[_INTERRUPTED] = watch[_WATCHER] = 0
    if heeds_signals:
        watch[_WATCHER], watch[_NEXT_LOOK] = thread_id(), microseconds() + _PERIOD_MICROSECONDS
    watch[_THREAD_STATE] = release_gil()


@kernel
def return_to_python(watch: Table) -> int:
    """Takes the GIL again, and gives the driver's result: a Python object, or 0 if a signal handler raised."""
    acquire_gil(watch[_THREAD_STATE])
    return 0 if watch[_INTERRUPTED] else box_integer(0)


@kernel
def is_interrupted(watch: Table) -> bool:
    """Workers ask between items. An item whose work has no bound must ask too, and may then leave it undone."""
    if not present(watch):  # in `nopython`
        return False
    if read_shared(watch + _INTERRUPTED):
        return True
    if watch[_WATCHER] and watch[_WATCHER] == thread_id() and microseconds() >= watch[_NEXT_LOOK]:
        acquire_gil(watch[_THREAD_STATE])
        raised = run_signal_handlers()
        release_gil()
        watch[_NEXT_LOOK] = microseconds() + _PERIOD_MICROSECONDS
        fetch_and_add(watch + _INTERRUPTED, raised)
        return raised != 0
    return False
