"""Has pytest run its tests one after another, and only those that are wanted."""

from collections.abc import Generator

import pytest

from . import runners


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, None, None]:
    runners.is_under_pytest = True
    runners.wait_for_the_turn()
    # These are pytest-xdist's.
    if hasattr(config.option, "numprocesses"):
        vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])
    yield


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    items[:] = [item for item in items if runners.is_wanted(item.nodeid)]


def pytest_runtest_logstart(nodeid: str) -> None:
    runners.current_test["name"] = nodeid
