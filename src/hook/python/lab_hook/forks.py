"""Serves each request from a fork, which finds all as the test left it, and takes its changes with it."""

import contextlib
import contextvars
import os
import signal
import socket
import stat
import sys
import threading
import traceback
import warnings
from typing import NoReturn

from . import calls
from .app import App, Reply
from .protocol import Request
from .settings import FOLDER


class Forks:
    def __init__(self, app: App, *, keeps_context: bool) -> None:
        self.app = app
        # As on a server, a request gets no app context that the test has pushed, unless it does not work without that.
        self.keeps_context = keeps_context
        self.running: set[int] = set()
        # By actor.
        self.latest: dict[int, int] = {}
        self.failed: set[int] = set()
        app.prepare_forks()

    def close(self) -> None:
        self.end_calls()

    def start(self, actor: int, request: Request, reply: Reply, connection: socket.socket) -> None:
        # Python warns of a fork among threads, and PyMongo of a client that is older than it.
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pid = os.fork()
            if pid == 0:
                self.serve(actor, request, reply, connection)
        connection.close()
        self.running.add(pid)
        self.latest[actor] = pid

    def serve(self, actor: int, request: Request, reply: Reply, connection: socket.socket) -> NoReturn:
        code = 1
        try:
            # lab reads this for the fault `crash`.
            (FOLDER / f"fork-{actor}").write_text(str(os.getpid()))
            give_up_shared_streams(connection.fileno())
            call = calls.of_this_process = calls.Call(actor)
            context = contextvars.copy_context() if self.keeps_context else contextvars.Context()
            context.run(calls.current.set, call)
            context.run(self.app.serve_in_a_fork, request, reply)
            call.wait_for_its_work()
            code = 0
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(code)

    def collect_those_that_ended(self) -> None:
        for pid in list(self.running):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                self.running.remove(pid)
                if status:
                    self.failed.add(pid)

    def is_at_rest(self) -> bool:
        """Whether the forks have ended, and the tests have started no worker."""
        self.collect_those_that_ended()
        threads = [thread for thread in threading.enumerate() if not thread.name.startswith("pymongo")]
        return len(threads) == 1 and not may_have_children()

    def take_death(self, actor: int) -> bool:
        self.collect_those_that_ended()
        has_died = self.latest.get(actor) in self.failed
        self.failed.discard(self.latest.get(actor, 0))
        return has_died

    def end_calls(self) -> None:
        while self.running:
            pid = self.running.pop()
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def may_have_children() -> bool:
    if sys.platform == "linux":
        try:
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        except ChildProcessError:
            return False
    return True


def give_up_shared_streams(kept: int) -> None:
    """What a fork did with an inherited socket or event loop would reach the test's own."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/dev/fd")):
        with contextlib.suppress(OSError):
            # An event loop's descriptor has no kind.
            is_shared = stat.S_IFMT(os.fstat(descriptor).st_mode) in (stat.S_IFSOCK, 0)
            if is_shared and descriptor > 2 and descriptor != kept:
                os.dup2(nothing, descriptor)
