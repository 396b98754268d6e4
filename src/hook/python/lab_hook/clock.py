"""Keeps a test's timeouts from running while it waits for lab."""

import asyncio
import contextlib
import heapq
import signal
import threading
import time
from collections.abc import Iterator
from typing import Any

from . import calls


class Stops:
    """How long tests have waited. Several threads may wait at once."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.waiting = 0
        self.since = 0.0
        self.earlier = 0.0
        self.alarm = (0.0, 0.0)

    def total(self) -> float:
        with self.lock:
            return self.earlier + (time.monotonic() - self.since if self.waiting else 0)

    def begin(self) -> None:
        with self.lock:
            self.waiting += 1
            if self.waiting == 1:
                self.since = time.monotonic()
                self.alarm = signal.setitimer(signal.ITIMER_REAL, 0)

    def end(self) -> None:
        with self.lock:
            self.waiting -= 1
            if self.waiting == 0:
                self.earlier += time.monotonic() - self.since
                signal.setitimer(signal.ITIMER_REAL, *self.alarm)


stops = Stops()


class Postponed:
    """The function of a timer, which first makes up for all the waiting since now."""

    def __init__(self, timer: threading.Timer) -> None:
        self.cancelled = timer.finished
        self.function = timer.function
        self.made_up = stops.total()

    def __call__(self, *arguments: Any, **options: Any) -> None:
        while (owed := stops.total() - self.made_up) > 0:
            self.made_up += owed
            if self.cancelled.wait(owed):
                return
        self.function(*arguments, **options)


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """pytest-timeout uses an alarm, or else a timer."""
    for timer in (thread for thread in threading.enumerate() if isinstance(thread, threading.Timer)):
        if timer.name.startswith("pytest_timeout") and not isinstance(timer.function, Postponed):
            timer.function = Postponed(timer)
    stops.begin()
    try:
        yield
    finally:
        stops.end()


@contextlib.contextmanager
def stopped_in(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """For the timeouts of an async test, such as that of `asyncio.wait_for`."""
    scheduled: list[Any] = getattr(loop, "_scheduled", [])
    held = [timer for timer in scheduled if is_a_timeout(timer)]
    scheduled[:] = sorted(timer for timer in scheduled if not is_a_timeout(timer))
    began = loop.time()
    try:
        yield
    finally:
        for timer in held:
            timer._when += loop.time() - began
            heapq.heappush(loop._scheduled, timer)  # type: ignore[attr-defined]


def is_a_timeout(timer: Any) -> bool:
    """Those of a request run on, and so does a sleep, which may be that of a worker."""
    is_a_sleep = getattr(timer._callback, "__name__", "") == "_set_result_unless_cancelled"
    return not timer.cancelled() and not is_a_sleep and timer._context.get(calls.current) is None
