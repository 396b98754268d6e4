"""Serves requests in the test's own process, for an app that does not work in a fork."""

import contextlib
import copy
import itertools
import socket
import sys
import threading
import traceback
from collections.abc import Iterator
from typing import Any

from . import calls
from .app import App, Reply, instances
from .protocol import Request


class InPlace:
    def __init__(self, app: App) -> None:
        self.app = app
        self.dead: set[int] = set()
        self.connections: list[socket.socket] = []
        self.stubs = contextlib.ExitStack()
        if mock := sys.modules.get("unittest.mock"):
            self.stubs.enter_context(mocks_as_left(mock.NonCallableMock))

    def close(self) -> None:
        self.end_calls()
        self.stubs.close()

    def start(self, actor: int, request: Request, reply: Reply, connection: socket.socket) -> None:
        def serve() -> None:
            try:
                reply(self.app.serve_in_place(request, calls.Call(actor)))
            except BaseException:
                traceback.print_exc()
                self.dead.add(actor)
                connection.close()

        self.connections.append(connection)
        threading.Thread(target=serve, daemon=True).start()

    def take_death(self, actor: int) -> bool:
        has_died = actor in self.dead
        self.dead.discard(actor)
        return has_died

    def end_calls(self) -> None:
        while self.connections:
            self.connections.pop().close()


class ForEachCall:
    """The values that a mock gives one after another. Each call starts where the test had got to."""

    def __init__(self, values: Iterator[Any]) -> None:
        self.as_left = itertools.tee(values, 1)[0]
        self.by_call: dict[calls.Call | None, Iterator[Any]] = {}

    def __iter__(self) -> "ForEachCall":
        return self

    def __next__(self) -> Any:
        return next(self.by_call.setdefault(calls.current.get(), copy.copy(self.as_left)))


@contextlib.contextmanager
def mocks_as_left(kind: type) -> Iterator[None]:
    """Afterwards, no mock knows of a trial's calls."""
    saved = []
    for mock in instances(kind):
        if isinstance(mock.side_effect, Iterator):
            mock.side_effect = ForEachCall(mock.side_effect)
        saved.append((mock, {name: copy_of(value) for name, value in vars(mock).items() if is_of_calls(name)}))
    try:
        yield
    finally:
        for mock, _ in saved:
            # That reaches the attributes that a trial was the first to use.
            mock.reset_mock()
        for mock, of_calls in saved:
            vars(mock).update(of_calls)
            if isinstance(mock.side_effect, ForEachCall):
                mock.side_effect = mock.side_effect.as_left


def copy_of(value: Any) -> Any:
    return type(value)(value) if isinstance(value, list) else value


def is_of_calls(name: str) -> bool:
    return name.startswith(("_mock_call", "_mock_await")) or name in ("_mock_mock_calls", "method_calls")
