"""Runs one piece of work's Python while another waits for compiled code.

The pieces take turns, and hand over only when they wait. Left to the interpreter's lock, they would change places at
nearly every NumPy call, which costs more than the overlap gains.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

_AT_ONCE = 3
_thread = threading.local()


def overlapped(work: Callable[[Any], Any], items: Iterable[Any]) -> Generator[Any]:
    """The results in order. `items` is read in this thread."""
    turn, stop, running = threading.Lock(), threading.Event(), deque[Future]()
    executor = ThreadPoolExecutor(_AT_ONCE, "lcmjax")

    def task(item: Any) -> Any:
        _thread.turn, _thread.stop = turn, stop
        with turn:
            return work(item)

    def take_next(remaining: Iterator[Any]) -> Any:
        with turn:
            return next(remaining, None)

    try:
        for item in iter(partial(take_next, iter(items)), None):
            running.append(executor.submit(task, item))
            if len(running) > _AT_ONCE:
                yield running.popleft().result()
        yield from (future.result() for future in running)
    finally:
        stop.set()
        executor.shutdown(wait=False, cancel_futures=True)


@contextmanager
def out_of_turn() -> Iterator[None]:
    """Hold no lock around it. The next piece could wait for that lock, and so never give the turn back."""
    if not hasattr(_thread, "turn"):
        yield
        return
    _thread.turn.release()
    try:
        yield
    finally:
        _thread.turn.acquire()
    check_wanted()


def check_wanted() -> None:
    """Ends a piece whose caller has gone, as after a Ctrl-C."""
    if hasattr(_thread, "stop") and _thread.stop.is_set():
        raise CancelledError
