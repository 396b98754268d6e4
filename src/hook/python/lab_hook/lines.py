"""Tells lab something through a file of lines of JSON."""

import contextlib
import json
import os
from typing import Any


def append(path: str, fields: dict[str, Any]) -> None:
    # It must not make the file anew when lab has just removed it.
    with contextlib.suppress(OSError):
        file = os.open(path, os.O_WRONLY | os.O_APPEND)
        os.write(file, f"{json.dumps(fields)}\n".encode())
        os.close(file)
