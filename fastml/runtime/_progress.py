"""A progress bar that costs nothing until the work has turned out to be long."""

import threading
import time
from typing import Any, Self

_PATIENCE = 2.0  # Seconds.


class Progress:
    """Any thread may `advance` it.

    It is `shown` at once, never, or if None late and on a terminal.
    """

    def __init__(self, total: int, unit: str, shown: bool | None) -> None:
        self._total = total
        self._unit = unit
        self._shown = shown
        self._start = time.monotonic()
        self._done = 0
        self._lock = threading.Lock()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self) -> None:
        with self._lock:
            self._done += 1
            if self._bar is not None:
                self._bar.update()
            elif self._shown or (
                self._shown is None and time.monotonic() > self._start + _PATIENCE
            ):
                from tqdm import tqdm

                disable = False if self._shown else None
                options = {"unit": self._unit, "leave": bool(self._shown), "disable": disable}
                self._bar = tqdm(total=self._total, initial=self._done, **options)
