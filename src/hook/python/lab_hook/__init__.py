"""lab's hook for Python. It only watches until it is asked for something."""

import importlib
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each module, the file and the function that take it in hand.
WATCHERS = {
    "pymongo": ("locations", "watch_pymongo"),
    "uvloop": ("locations", "watch_uvloop"),
}
WATCHERS_OF_TESTS = {
    "_pytest.config": ("runners", "watch_pytest"),
    "unittest": ("runners", "watch_unittest"),
    "subprocess": ("own_mongod", "watch_subprocess"),
    "werkzeug.test": ("clients", "watch_werkzeug"),
    "django.test.client": ("clients", "watch_django"),
    "starlette.testclient": ("clients", "watch_starlette"),
    "httpx": ("clients", "watch_httpx"),
    "httpx2": ("clients", "watch_httpx"),
}


class Finder:
    """Lets the other finders find a module, and has it watched once it is loaded."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in WATCHERS:
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in others if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:
            return spec
        load = spec.loader.exec_module

        def load_and_watch(module: ModuleType) -> None:
            load(module)
            if module.__name__ == name:
                file, function = WATCHERS[name]
                getattr(importlib.import_module(f"{__name__}.{file}"), function)(module)

        spec.loader.exec_module = load_and_watch  # type: ignore[method-assign]
        return spec


def install() -> None:
    # The files beside the hook say what it is for. Reading the settings would slow the start of every process.
    files = os.listdir(os.path.join(os.path.dirname(__file__), "../.."))
    if "socket" in files:
        WATCHERS.update(WATCHERS_OF_TESTS)
    if "names" in files:
        WATCHERS["socket"] = ("names", "watch_socket")
    sys.meta_path.insert(0, Finder())
