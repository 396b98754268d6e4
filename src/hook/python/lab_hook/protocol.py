"""The hook's side of src/hook/protocol.rs."""

import base64
import json
import socket
from dataclasses import dataclass
from typing import Any

from .settings import FOLDER, SETTINGS

LARGEST_BODY: int = SETTINGS["largest_body"]

Headers = list[tuple[str, str]]


@dataclass
class Request:
    method: str
    target: str
    headers: Headers
    # None if it is too large to keep.
    body: bytes | None


@dataclass
class Response:
    status: int
    headers: Headers
    body: bytes | None
    is_whole: bool = True

    @staticmethod
    def of_an_error() -> "Response":
        """What a server answers when the app raises."""
        return Response(500, [], b"Internal Server Error")


def encoded(message: Request | Response) -> dict[str, Any]:
    is_kept = message.body is not None and len(message.body) <= LARGEST_BODY
    return vars(message) | {"body": base64.b64encode(message.body or b"").decode() if is_kept else None}


class Channel:
    """The connection to lab over which one request is dealt with."""

    def __init__(self) -> None:
        # The plain class, which tests that forbid sockets leave alone.
        self.socket = socket.SocketType(socket.AF_UNIX)
        self.socket.settimeout(None)
        self.socket.connect(str(FOLDER / "socket"))

    def report(self, kind: str, **fields: object) -> None:
        self.socket.sendall(json.dumps({"is": kind, **fields}).encode() + b"\n")

    def next_order(self) -> dict[str, Any]:
        line = b""
        while not line.endswith(b"\n"):
            received = self.socket.recv(4096)
            if not received:
                raise ConnectionError("lab has gone")
            line += received
        order: dict[str, Any] = json.loads(line)
        return order
