"""The compiled loop in which each worker thread runs a *launch*: adjacent tasks, in order, with no Python between.

A *driver* is the built-in function that Python calls to start the workers; `threads.py` chooses one. The workers share
out each task's items. Each has *scratch*, which is memory that no other worker touches.

A launch is a table of int64: a header, then a record for each task. A record holds a header of its own, the job's
slots, and (slot, array, bytes to zero) for each slot that holds an offset into an array. Each worker completes its own
copy of the job, so the table never changes and any number of calls may use it at once.
"""

import functools

import numba

from .._codegen.calls import call_address, table_at
from .._codegen.jit import kernel
from .._codegen.system import fetch_and_add, read_shared, set_bytes, unbox_integer, yield_core
from .._codegen.types import Table
from .._codegen.units import Unit
from .memory import ARRAY_DATA_OFFSET
from .watch import WATCH_SLOTS, is_interrupted, leave_python

# The arguments of a driver, which the arrays follow.
_HEEDS_SIGNALS, _WORKERS, _LAUNCH, _BLOCK = range(4)
# The block holds the state, the temporaries, each worker's scratch, and the counters. The state starts with a watch.
_WORKER_COUNT, _NEXT_WORKER = WATCH_SLOTS, WATCH_SLOTS + 1
STATE_BYTES = 128
# What a job's slot can point into, besides the arrays that follow the block. The launch's table precedes that.
OWN_SCRATCH, TABLE, BLOCK = -2, -1, 0
_WORK, _TASKS, _SCRATCH_START, SCRATCH_BYTES, _LAUNCH_HEADER = range(5)
_KERNEL, _ITEMS, _SLOTS, _POINTERS, _RECORD_HEADER = range(5)
_COUNTER_SLOTS = 16  # each counter has cache lines of its own
_SPINS_BEFORE_YIELDING = 20_000


@functools.cache
def work_address() -> int:
    """Both drivers call the one loop, so it is compiled once."""
    return Unit(_work, numba.none(numba.int64, numba.int64)).address()


def launch_table(records: list[list[int]], scratch_start: int) -> list[int]:
    """The caller fills in the slot `SCRATCH_BYTES` once it knows all the Program's launches."""
    return [work_address(), len(records), scratch_start, 0, *(number for record in records for number in record)]


def task_record(address: int, items: int, slots: list[int], pointers: list[tuple[int, int, int]]) -> list[int]:
    return [address, items, len(slots), len(pointers), *slots, *(number for each in pointers for number in each)]


def counter_bytes(tasks: int, workers: int) -> int:
    """Each task has a counter of its finished items, and one of the items taken from each worker's share."""
    return 8 * _COUNTER_SLOTS * tasks * (workers + 1)


@kernel
def data_of(array: int) -> int:
    return table_at(array + ARRAY_DATA_OFFSET)[0]


@kernel
def _copy_job(record: Table, arrays: Table, scratch: int) -> None:
    job, slots = table_at(scratch), record + _RECORD_HEADER
    for slot in range(record[_SLOTS]):
        job[slot] = slots[slot]
    pointers = slots + record[_SLOTS]
    for i in range(record[_POINTERS]):
        slot, array = pointers[3 * i], pointers[3 * i + 1]
        job[slot] += scratch if array == OWN_SCRATCH else data_of(arrays[array])
        if pointers[3 * i + 2]:
            set_bytes(job[slot], 0, pointers[3 * i + 2])


@kernel
def state_of(arguments: int) -> Table:
    return table_at(data_of(table_at(arguments)[_BLOCK]))


@kernel
def _launch_of(arguments: int) -> Table:
    return table_at(data_of(table_at(arguments)[_LAUNCH]))


@kernel
def _scratch_of(arguments: int, worker: int) -> int:
    """The address of a worker's scratch. The counters follow the last worker's."""
    launch = _launch_of(arguments)
    return data_of(table_at(arguments)[_BLOCK]) + launch[_SCRATCH_START] + worker * launch[SCRATCH_BYTES]


@kernel
def _share_items(record: Table, job: int, state: Table, counters: Table, worker: int) -> None:
    """Run this worker's share, then help the others with theirs.

    Shares are contiguous, so a task can reuse what it left in scratch for the previous item.
    """
    items, workers, previous, finished = record[_ITEMS], state[_WORKER_COUNT], -1, 0
    for turn in range(workers):
        owner = (worker + turn) % workers
        first, stop = items * owner // workers, items * (owner + 1) // workers
        while not is_interrupted(state):
            item = first + fetch_and_add(counters + (owner + 1) * _COUNTER_SLOTS, 1)
            if item >= stop:
                break
            call_address(record[_KERNEL], job, item, previous)
            previous, finished = item, finished + 1
    fetch_and_add(counters, finished)


@kernel
def pause(spins: int) -> int:
    """One round of a spin wait, which yields the core once it has lasted long. Returns the new count of rounds."""
    if spins > _SPINS_BEFORE_YIELDING:
        yield_core()
    return spins + 1


@kernel
def _await_items(state: Table, finished: Table, items: int) -> None:
    """Only items that a running worker has taken can be outstanding, so a worker that never starts holds up nobody."""
    spins = 0
    while read_shared(finished) < items and (spins < _SPINS_BEFORE_YIELDING or not is_interrupted(state)):
        spins = pause(spins)


def _work(arguments: int, worker: int) -> None:
    launch, state, scratch = _launch_of(arguments), state_of(arguments), _scratch_of(arguments, worker)
    record, counters = launch + _LAUNCH_HEADER, table_at(_scratch_of(arguments, state[_WORKER_COUNT]))
    for task in range(launch[_TASKS]):
        _copy_job(record, table_at(arguments) + _BLOCK, scratch)
        _share_items(record, scratch, state, counters, worker)
        if task + 1 < launch[_TASKS] or worker == 0:  # the calling thread watches for Ctrl-C to the end
            _await_items(state, counters, record[_ITEMS])
        record = record + (_RECORD_HEADER + record[_SLOTS] + 3 * record[_POINTERS])
        counters = counters + (state[_WORKER_COUNT] + 1) * _COUNTER_SLOTS


# The steps of a driver. `arguments` is the address of the array of Python objects that it was called with.


@kernel
def begin(arguments: int) -> int:
    """Releases the GIL, and returns the number of workers."""
    state, workers = state_of(arguments), unbox_integer(table_at(arguments)[_WORKERS])
    state[_WORKER_COUNT], state[_NEXT_WORKER] = workers, 1
    counters = table_at(_scratch_of(arguments, workers))
    for counter in range(_launch_of(arguments)[_TASKS] * (workers + 1)):
        counters[counter * _COUNTER_SLOTS] = 0
    leave_python(state, unbox_integer(table_at(arguments)[_HEEDS_SIGNALS]))
    return workers


@kernel
def work(arguments: int, worker: int) -> None:
    call_address(_launch_of(arguments)[_WORK], arguments, worker)


@kernel
def join(arguments: int) -> None:
    """Works on the launch under the next worker number that is free."""
    work(arguments, fetch_and_add(state_of(arguments) + _NEXT_WORKER, 1))
