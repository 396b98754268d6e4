"""Gives each MongoDB command the line of the user's code that it comes from, while lab asks for that."""

import asyncio
import contextlib
import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from os import access  # A test may stub what it finds in the module.
from types import FrameType, ModuleType
from typing import Any

from . import calls, lines
from .settings import FOLDER, SETTINGS

Location = dict[str, Any]

LOCATOR: dict[str, str] = SETTINGS["locator"]
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
PACKAGES = re.compile(".*/(site|dist)-packages/")
# Below this file's frames are those of the test that is paused.
PAUSE = str(FOLDER / "python/lab_hook/pause.py")

# That of the code which has started the running task, or handed this thread its job.
of_the_task: ContextVar[Location | None] = ContextVar("lab's location", default=None)
of_the_job = threading.local()


def is_asked() -> bool:
    return access(LOCATOR["locations"], os.F_OK)


def is_users(file: str) -> bool:
    is_a_launcher = os.path.dirname(file) == os.path.dirname(sys.executable)
    return not (file.startswith(("<", STANDARD_LIBRARY)) or PACKAGES.match(file) or is_a_launcher)


def first_frame_of_the_task() -> FrameType | None:
    try:
        task = asyncio.current_task()
    except RuntimeError:
        return None
    return getattr(task.get_coro(), "cr_frame", None) if task else None


def here() -> Location | None:
    # Below that is only the line which runs the event loop.
    last = first_frame_of_the_task()
    callee = ""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != PAUSE:
        file = frame.f_code.co_filename
        if not file.startswith(str(FOLDER)):
            if is_users(file):
                is_near = not re.search(LOCATOR["drivers"], PACKAGES.sub("", callee.removeprefix(STANDARD_LIBRARY)))
                return {"file": os.path.abspath(file), "line": frame.f_lineno, "is_near": is_near}
            callee = file
        frame = None if frame is last else frame.f_back
    return getattr(of_the_job, "location", None) or of_the_task.get()


def report(number: int, command: str) -> None:
    if location := here():
        fork = calls.of_this_process
        actor = str(fork.actor + 1) if fork else os.environ.get("LAB_ACTOR")
        lines.append(LOCATOR["locations"], {"number": number, "command": command, "actor": actor, **location})


def carry_into_threads() -> None:
    """Motor sends each command from a pool of threads."""
    submit = ThreadPoolExecutor.submit

    def run_from(location: Location | None, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        of_the_job.location = location
        try:
            return work(*arguments, **options)
        finally:
            of_the_job.location = None

    def submit_from_here(self: ThreadPoolExecutor, work: Any, /, *arguments: Any, **options: Any) -> Any:
        if not is_asked():
            return submit(self, work, *arguments, **options)
        return submit(self, run_from, here(), work, *arguments, **options)

    ThreadPoolExecutor.submit = submit_from_here  # type: ignore[method-assign,assignment]


def carry_into_tasks(loop: Any) -> None:
    create_task = loop.create_task

    def create_task_from_here(*arguments: Any, **options: Any) -> Any:
        if not is_asked():
            return create_task(*arguments, **options)
        token = of_the_task.set(here())
        try:
            return create_task(*arguments, **options)
        finally:
            of_the_task.reset(token)

    loop.create_task = create_task_from_here


def watch_uvloop(uvloop: ModuleType) -> None:
    carry_into_tasks(uvloop.Loop)


def watch_pymongo(pymongo: ModuleType) -> None:
    class Listener(pymongo.monitoring.CommandListener):  # type: ignore[name-defined,misc]
        def started(self, event: Any) -> None:
            if is_asked():
                report(event.request_id, event.command_name)

        def succeeded(self, event: Any) -> None:
            pass

        failed = succeeded

    pymongo.monitoring.register(Listener())
    carry_into_threads()
    carry_into_tasks(asyncio.BaseEventLoop)
    with contextlib.suppress(OSError):
        open(LOCATOR["present"], "w").close()
