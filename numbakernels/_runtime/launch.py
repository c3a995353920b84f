"""The compiled loop in which a worker runs a launch: one or more tasks, in order.

A launch is a table of int64: a header, then a record for each task. A record holds a header of its own, the job's
slots, and a (slot, array) pair for each slot that holds an offset into an array. Each worker completes its own
copy of the job, so the table never changes and any number of calls may use it at once.
"""

import functools

import numba

from .._codegen.calls import (
    acquire_gil,
    box_integer,
    call_address,
    fetch_and_add,
    read_counter,
    release_gil,
    table_at,
    unbox_integer,
    yield_core,
)
from .._codegen.jit import compile_once, kernel
from .._codegen.types import Table
from .memory import ARRAY_DATA_OFFSET

# The arguments of a driver. `_BLOCK` holds the temporaries, then each worker's scratch, then the counters.
_WORKER, _WORKERS, _LAUNCH, _BLOCK = range(4)
# What a job's slot can point into, besides the arrays that follow the block.
OWN_SCRATCH, BLOCK = -1, 0
_WORK, _TASKS, _SCRATCH_START, _SCRATCH_BYTES, _LAUNCH_HEADER = range(5)
_KERNEL, _ITEMS, _SLOTS, _POINTERS, _RECORD_HEADER = range(5)
_COUNTER_SLOTS = 16  # each counter has cache lines of its own
_SPINS_BEFORE_YIELDING = 20_000


@functools.cache
def work_address() -> int:
    """Both drivers call the one loop, so it is compiled once."""
    return compile_once(_work, numba.none(numba.int64, numba.int64, numba.int64))[1]


def launch_table(records: list[list[int]], scratch_start: int, scratch_bytes: int) -> list[int]:
    return [
        work_address(),
        len(records),
        scratch_start,
        scratch_bytes,
        *(number for record in records for number in record),
    ]


def task_record(address: int, items: int, slots: list[int], pointers: list[tuple[int, int]]) -> list[int]:
    pairs = (number for pair in pointers for number in pair)
    return [address, items, len(slots), len(pointers), *slots, *pairs]


def counter_bytes(tasks: int, workers: int) -> int:
    """A task counts its finished items, and those taken from each worker's share. All must start at 0."""
    return 8 * _COUNTER_SLOTS * tasks * (workers + 1)


@kernel
def _data(array: int) -> int:
    return table_at(array + ARRAY_DATA_OFFSET)[0]


@kernel
def _copy_job(record: Table, arrays: Table, scratch: int) -> None:
    job, slots = table_at(scratch), record + _RECORD_HEADER
    for slot in range(record[_SLOTS]):
        job[slot] = slots[slot]
    pointers = slots + record[_SLOTS]
    for i in range(record[_POINTERS]):
        slot, array = pointers[2 * i], pointers[2 * i + 1]
        job[slot] += scratch if array == OWN_SCRATCH else _data(arrays[array])


@kernel
def _share_items(record: Table, job: int, counters: Table, worker: int, workers: int) -> None:
    """Run this worker's share, then help the others with theirs.

    Shares are contiguous, so a task can reuse what it left in scratch for the previous item.
    """
    items, previous, finished = record[_ITEMS], -1, 0
    for turn in range(workers):
        owner = (worker + turn) % workers
        first, stop = items * owner // workers, items * (owner + 1) // workers
        while True:
            item = first + fetch_and_add(counters + (owner + 1) * _COUNTER_SLOTS, 1)
            if item >= stop:
                break
            call_address(record[_KERNEL], job, item, previous)
            previous, finished = item, finished + 1
    fetch_and_add(counters, finished)


@kernel
def _await_items(finished: Table, items: int) -> None:
    """Only items that a running worker has taken can be outstanding, so a worker that never starts holds up nobody."""
    spins = 0
    while read_counter(finished) < items:
        spins += 1
        if spins > _SPINS_BEFORE_YIELDING:
            yield_core()


def _work(address: int, worker: int, workers: int) -> None:
    arguments = table_at(address)
    launch, arrays = table_at(_data(arguments[_LAUNCH])), arguments + _BLOCK
    first_scratch = _data(arrays[BLOCK]) + launch[_SCRATCH_START]
    scratch = first_scratch + worker * launch[_SCRATCH_BYTES]
    record, counters = launch + _LAUNCH_HEADER, table_at(first_scratch + workers * launch[_SCRATCH_BYTES])
    for task in range(launch[_TASKS]):
        _copy_job(record, arrays, scratch)
        if workers == 1:
            for item in range(record[_ITEMS]):
                call_address(record[_KERNEL], scratch, item, item - 1)
        else:
            _share_items(record, scratch, counters, worker, workers)
            if task + 1 < launch[_TASKS]:
                _await_items(counters, record[_ITEMS])
        record = record + (_RECORD_HEADER + record[_SLOTS] + 2 * record[_POINTERS])
        counters = counters + (workers + 1) * _COUNTER_SLOTS


@kernel
def _work_of(arguments: int) -> int:
    return table_at(_data(table_at(arguments)[_LAUNCH]))[_WORK]


def work_as_one(_: int, arguments: int, count: int) -> int:
    """The built-in `(worker, workers, launch, block, *arrays)`, which does one worker's part."""
    worker, workers = unbox_integer(table_at(arguments)[_WORKER]), unbox_integer(table_at(arguments)[_WORKERS])
    work, state = _work_of(arguments), release_gil()
    call_address(work, arguments, worker, workers)
    acquire_gil(state)
    return box_integer(0)


def work_as_team(_: int, arguments: int, count: int) -> int:
    """The same built-in for all the workers, on Numba's threads."""
    workers = unbox_integer(table_at(arguments)[_WORKERS])
    work, state = _work_of(arguments), release_gil()
    for worker in numba.prange(workers):
        call_address(work, arguments, numba.int64(worker), workers)
    acquire_gil(state)
    return box_integer(0)
