"""Knows which request the running code works for, and marks each MongoDB command with it."""

import asyncio
import contextlib
import functools
import socket
import struct
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from .settings import SETTINGS

HEADER = struct.Struct("<IIII")
OP_MSG = 2013
# Where a command begins in its message.
NAME_OFFSET = 26


@dataclass(eq=False)
class Call:
    """One sending of a request. The test's own is actor 0."""

    actor: int = 0
    threads: list[threading.Thread] = field(default_factory=list)
    jobs: list[Future[Any]] = field(default_factory=list)
    # It has waited for a blocking driver on the thread of an event loop.
    blocks_a_loop: bool = False

    def wait_for_its_work(self) -> None:
        while self.threads or self.jobs:
            if self.threads:
                self.threads.pop().join()
            else:
                with contextlib.suppress(BaseException):
                    self.jobs.pop().result()


current: ContextVar[Call | None] = ContextVar("lab's call", default=None)
# A fork works for one call alone.
of_this_process: Call | None = None


@contextlib.contextmanager
def working_for(call: Call | None) -> Iterator[None]:
    token = current.set(call)
    try:
        yield
    finally:
        current.reset(token)


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def command_in(data: Any) -> str | None:
    """Its name, if this is a whole request of MongoDB's protocol."""
    if not isinstance(data, bytes | bytearray | memoryview) or len(data) <= NAME_OFFSET:
        return None
    length, _, answered, kind = HEADER.unpack_from(data)
    name = bytes(data[NAME_OFFSET : NAME_OFFSET + 32]).partition(b"\0")[0]
    return name.decode("latin-1") if (length, answered, kind) == (len(data), 0, OP_MSG) else None


def mark_commands(before_a_tests_write: Callable[[], None]) -> None:
    send = socket.socket.send
    send_all = socket.socket.sendall

    def marked(data: Any, *, blocks: bool) -> Any:
        command = command_in(data)
        call = of_this_process or current.get()
        if call is None and command in SETTINGS["writes"]:
            before_a_tests_write()
        if call is None or command is None:
            return data
        call.blocks_a_loop |= blocks and running_loop() is not None
        length, number, _, kind = HEADER.unpack_from(data)
        return HEADER.pack(length, number, SETTINGS["marks"][call.actor], kind) + bytes(data[HEADER.size :])

    def send_marked(self: socket.socket, data: Any, *flags: int) -> int:
        return send(self, marked(data, blocks=False), *flags)

    def send_all_marked(self: socket.socket, data: Any, *flags: int) -> None:
        send_all(self, marked(data, blocks=True), *flags)

    socket.socket.send = send_marked  # type: ignore[method-assign,assignment]
    socket.socket.sendall = send_all_marked  # type: ignore[method-assign,assignment]


def carry_calls_into_threads() -> None:
    start = threading.Thread.start
    submit = ThreadPoolExecutor.submit

    def run_for(call: Call | None, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        with working_for(call):
            return work(*arguments, **options)

    def start_for_the_call(self: threading.Thread) -> None:
        call = current.get()
        # The driver's own threads never end.
        if call is None or self.name.startswith("pymongo"):
            return start(self)
        self.run = functools.partial(run_for, call, self.run)  # type: ignore[method-assign]
        start(self)
        call.threads.append(self)

    def submit_for_the_call(self: ThreadPoolExecutor, work: Any, /, *arguments: Any, **options: Any) -> Future[Any]:
        call = current.get()
        if call is None:
            return submit(self, work, *arguments, **options)
        # A thread that the pool starts now will work for others too.
        with working_for(None):
            job = submit(self, run_for, call, work, *arguments, **options)
        call.jobs.append(job)
        return job

    threading.Thread.start = start_for_the_call  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = submit_for_the_call  # type: ignore[method-assign,assignment]


@functools.cache
def follow(before_a_tests_write: Callable[[], None]) -> None:
    mark_commands(before_a_tests_write)
    carry_calls_into_threads()
