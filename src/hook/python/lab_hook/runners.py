"""Which test is running, which tests are wanted, and whose turn it is."""

import itertools
import os
import time
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from .settings import FOLDER, SETTINGS

HAS_THE_TURN = "LAB_HOOK_HAS_THE_TURN"

current_test = {"file": "", "name": ""}
is_under_pytest = False


def is_wanted(name: str) -> bool:
    return SETTINGS["tests"] is None or any(test["name"] == name for test in SETTINGS["tests"])


def is_alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def wait_for_the_turn() -> None:
    """Waits until each runner that came earlier has ended. The processes that this one starts share its turn."""
    if os.environ.get(HAS_THE_TURN) == str(FOLDER):
        return
    for number in itertools.count():
        ticket = FOLDER / f"turn-{number}"
        try:
            os.symlink(str(os.getpid()), ticket)
            break
        except FileExistsError:
            while is_alive(int(os.readlink(ticket))):
                time.sleep(0.02)
    os.environ[HAS_THE_TURN] = str(FOLDER)


def watch_pytest(config: ModuleType) -> None:
    create = config.PytestPluginManager.__init__

    def create_with_the_plugin(manager: Any) -> None:
        from . import pytest_plugin

        create(manager)
        manager.register(pytest_plugin)

    config.PytestPluginManager.__init__ = create_with_the_plugin


def watch_unittest(unittest: ModuleType) -> None:
    run_case = unittest.TestCase.run
    run_suite = unittest.TextTestRunner.run

    def cases(suite: Any) -> Iterator[Any]:
        for test in suite:
            yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]

    def run_named_case(case: Any, *arguments: Any, **options: Any) -> Any:
        if not is_under_pytest:
            current_test["name"] = case.id()
        return run_case(case, *arguments, **options)

    def run_wanted_cases(runner: Any, suite: Any) -> Any:
        wait_for_the_turn()
        if SETTINGS["tests"] is not None:
            suite = unittest.TestSuite(case for case in cases(suite) if is_wanted(case.id()))
        return run_suite(runner, suite)

    unittest.TestCase.run = run_named_case
    unittest.TextTestRunner.run = run_wanted_cases
