"""The progress bar."""

import sys
import threading

from tqdm import tqdm

_DELAY = 0.5
_BEFORE_ANY = "Compiling and starting [{elapsed}]"


class Progress:
    """Counts starts and shows the best log-likelihood so far. Until one is done, it says that it is compiling.

    By default it appears only in a terminal or a notebook, and only once a fit has run for half a second.
    """

    def __init__(self, show: bool | None, unit: str = "starts") -> None:
        # A notebook shows the error stream in red, and keeps an empty red band after the bar is erased.
        in_notebook = "ipykernel" in sys.modules and type(sys.stdout).__module__.startswith("ipykernel")
        stream = sys.stdout if in_notebook else sys.stderr
        watched = in_notebook or (stream is not None and stream.isatty())
        self._bar, self._closed = None, threading.Event()
        if watched if show is None else show:
            delay = _DELAY if show is None else 0
            self._bar = tqdm(
                file=stream, total=0, unit=f" {unit}", leave=bool(show), delay=delay, miniters=0, bar_format=_BEFORE_ANY
            )
            self._clock = threading.Thread(target=self._tick, args=[self._bar], daemon=True)
            self._clock.start()

    def show(self, done: int, total: int, classes: int = 0, best: float = -float("inf")) -> None:
        if self._bar is not None and done:
            self._bar.total, self._bar.bar_format = total, None
            if best > -float("inf"):
                self._bar.set_postfix_str(f"best log-likelihood {best:,.3f} (K={classes})", refresh=False)
            self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._closed.set()
            self._clock.join()
            self._bar.close()

    def _tick(self, bar: tqdm) -> None:
        """Draws and replicates are reported in batches, and the first may take many seconds."""
        while not self._closed.wait(_DELAY) and bar.bar_format:
            bar.update(0)
