"""Keeps NumPy's linear algebra on one thread where more would only compete with the workers."""

import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import lru_cache

lazy from threadpoolctl import ThreadpoolController

_WIDE = 512
_limiting = threading.Lock()


@contextmanager
def one_thread() -> Iterator[None]:
    """The limit is the process's, so only one caller sets it."""
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with _libraries(len(sys.modules)).limit(limits=1, user_api="blas"):
            yield
    finally:
        _limiting.release()


def threads_for(side: int) -> AbstractContextManager[None]:
    """For work on square matrices of this side. Threads that wake for a small one spin through the next search."""
    return one_thread() if side < _WIDE else nullcontext()


@lru_cache(maxsize=1)
def _libraries(modules: int) -> ThreadpoolController:
    """Finding them takes milliseconds, and is repeated only after an import, which can load another."""
    return ThreadpoolController()
