"""For tests that call a URL: says which test sends each HTTP request."""

import os
import re
import sys
from types import FrameType, ModuleType
from typing import Any

from . import lines
from .settings import SETTINGS

REQUEST_LINE = re.compile(rb"([A-Z-]+ \S+) HTTP/1\.[01]\r\n")


def current_test() -> str:
    # It ends in the phase, as in "(call)".
    if of_pytest := os.environ.get("PYTEST_CURRENT_TEST"):
        return of_pytest.rpartition(" ")[0]
    frame: FrameType | None = sys._getframe()
    while frame:
        if frame.f_code.co_name == "run" and frame.f_globals.get("__name__") == "unittest.case":
            return str(frame.f_locals["self"].id())
        frame = frame.f_back
    return ""


def watch_socket(socket: ModuleType) -> None:
    def naming(send: Any) -> Any:
        def name_and_send(self: Any, data: Any, *flags: int) -> Any:
            if isinstance(data, bytes | bytearray) and (found := REQUEST_LINE.match(data)):
                named = {"line": found[1].decode("latin-1"), "test": {"file": "", "name": current_test()}}
                lines.append(SETTINGS["names"], named)
            return send(self, data, *flags)

        return name_and_send

    socket.socket.send = naming(socket.socket.send)
    socket.socket.sendall = naming(socket.socket.sendall)
