"""Threads for calls that release the GIL, such as LLVM's and SciPy's.

`ThreadPoolExecutor` cannot even be imported once the main thread has ended, as in an exit handler or in a thread that
outlives it. It also fails where the system refuses a thread. This pool then does the work on the calling thread.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, Self


def _run(future: Future, function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error)


class ThreadPool:
    """Leaving its `with` block cancels the work that has not begun, and ends the threads."""

    def __init__(self, threads: int) -> None:
        self._most = threads if threads > 1 else 0
        self._threads: list[threading.Thread] = []
        self._futures: list[Future] = []
        self._queue: SimpleQueue[tuple[Future, Callable[[], Any]] | None] = SimpleQueue()

    def _serve(self) -> None:
        while work := self._queue.get():
            _run(*work)
        self._queue.put(None)  # for the next thread

    def submit(self, function: Callable[[], Any]) -> Future:
        self._futures.append(future := Future[Any]())
        if len(self._threads) < self._most:
            with suppress(RuntimeError):
                (thread := threading.Thread(target=self._serve, name="numbakernels")).start()
                self._threads.append(thread)
        if self._threads:
            self._queue.put((future, function))
        else:
            _run(future, function)
        return future

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._queue.put(None)
        for future in self._futures:
            future.cancel()
        for thread in self._threads:
            thread.join()
