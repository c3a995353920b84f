"""The compiled loop in which each worker thread runs a *launch*: adjacent tasks, in order, with no Python between.

A *driver* is the built-in function that Python calls to start the workers; `threads.py` chooses one. The workers share
out each task's items. Each has *scratch*, which is memory that no other worker touches.

A launch is a table of int64: a header, and then for each task the places of its *record* and of its *operands*, counted
from the launch's start. A record holds a header of its own, the job's slots, and (slot, array, bytes to zero) for each
slot that holds an offset into an array. Each worker completes its own copy of the job, so the table never changes and
any number of calls may use it at once. The last slot is the address of the task's condition, or 0 if it has none.

A plain call has no operands: its records number the driver's own arrays. In a network, the operands hold (the driver's
array, offset) for each array that the record numbers, so one record serves all equal layers and all bands.
"""

import functools

import numba

from .._codegen.calls import call_address, table_at
from .._codegen.jit import kernel
from .._codegen.system import fetch_and_add, read_shared, set_bytes, unbox_integer, yield_core
from .._codegen.types import Table
from .._codegen.units import Unit
from .._codegen.vectors import address_of
from .memory import ARRAY_DATA_OFFSET
from .watch import WATCH_SLOTS, is_interrupted, leave_python

# The arguments of a driver, which the arrays follow.
_HEEDS_SIGNALS, _WORKERS, _LAUNCH, _BLOCK = range(4)
# The block holds the state, the temporaries, each worker's scratch, and the counters. The state starts with a watch.
_WORKER_COUNT, _NEXT_WORKER = WATCH_SLOTS, WATCH_SLOTS + 1
STATE_BYTES = 128
# What a job's slot can point into, besides the arrays that follow the block. TABLE counts from the task's record.
OWN_SCRATCH, TABLE, BLOCK = -2, -1, 0
_WORK, _TASKS, SCRATCH_START, SCRATCH_BYTES, _LAUNCH_HEADER = range(5)
_KERNEL, _ITEMS, _SLOTS, _POINTERS, _RECORD_HEADER = range(5)
_COUNTER_SLOTS = 16  # each counter has cache lines of its own
_SPINS_BEFORE_YIELDING = 20_000


@functools.cache
def work_address() -> int:
    """Both drivers call the one loop, so it is compiled once."""
    return Unit(_work, numba.none(numba.int64, numba.int64)).address()


def launch_table(start: int, tasks: list[tuple[int, int | None]]) -> list[int]:
    """`tasks` has the places of each record and its operands, in the array where this table will begin at `start`.

    The caller fills in the slots `SCRATCH_START` and `SCRATCH_BYTES`.
    """
    places = [0 if place is None else place - start for task in tasks for place in task]
    return [work_address(), len(tasks), 0, 0, *places]


def task_record(address: int, items: int, slots: list[int], pointers: list[tuple[int, int, int]]) -> list[int]:
    return [address, items, len(slots), len(pointers), *slots, *(number for each in pointers for number in each)]


def counter_bytes(tasks: int, workers: int) -> int:
    """Each task has a counter of its finished items, and one of the items taken from each worker's share."""
    return 8 * _COUNTER_SLOTS * tasks * (workers + 1)


@kernel
def data_of(array: int) -> int:
    return table_at(array + ARRAY_DATA_OFFSET)[0]


@kernel
def _copy_job(record: Table, arrays: Table, operands: int, scratch: int) -> None:
    """`operands` is an address, or 0 if the task has none."""
    job, slots = table_at(scratch), record + _RECORD_HEADER
    for slot in range(record[_SLOTS]):
        job[slot] = slots[slot]
    pointers = slots + record[_SLOTS]
    for i in range(record[_POINTERS]):
        slot, array = pointers[3 * i], pointers[3 * i + 1]
        if array < BLOCK:
            job[slot] += scratch if array == OWN_SCRATCH else address_of(record)
        elif array == BLOCK or not operands:
            job[slot] += data_of(arrays[array])
        else:
            operand = table_at(operands) + 2 * (array - BLOCK - 1)
            job[slot] += data_of(arrays[operand[0]]) + operand[1]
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
    return data_of(table_at(arguments)[_BLOCK]) + launch[SCRATCH_START] + worker * launch[SCRATCH_BYTES]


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


@kernel
def _is_skipped(record: Table, job: Table, finished: Table) -> bool:
    """Whether the task's condition is 0. If it is, the task counts as finished at once.

    A worker may come so late that later tasks have reused the condition's memory. But then the task is finished anyway.
    """
    condition = job[record[_SLOTS] - 1]
    if condition and not read_shared(table_at(condition)):
        fetch_and_add(finished, record[_ITEMS])
    return condition != 0 and read_shared(finished) >= record[_ITEMS]


def _work(arguments: int, worker: int) -> None:
    launch, state, scratch = _launch_of(arguments), state_of(arguments), _scratch_of(arguments, worker)
    counters = table_at(_scratch_of(arguments, state[_WORKER_COUNT]))
    for task in range(launch[_TASKS]):
        places = launch + (_LAUNCH_HEADER + 2 * task)
        record, operands = launch + places[0], address_of(launch + places[1]) if places[1] else 0
        _copy_job(record, table_at(arguments) + _BLOCK, operands, scratch)
        if not _is_skipped(record, table_at(scratch), counters):
            _share_items(record, scratch, state, counters, worker)
        if task + 1 < launch[_TASKS] or worker == 0:  # the calling thread watches for Ctrl-C to the end
            _await_items(state, counters, record[_ITEMS])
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
