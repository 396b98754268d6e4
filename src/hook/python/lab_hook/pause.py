"""Serves lab's trials over HTTP while a test is paused, with a port for each of the two actors."""

import contextlib
import http.client
import selectors
import socket
from typing import Any

from .app import App
from .forks import Forks
from .in_place import InPlace
from .protocol import Channel, Request, Response

SET_BY_THE_SERVER = ("connection", "content-length", "transfer-encoding")


class Connection:
    """It carries one request."""

    def __init__(self, accepted: socket.socket) -> None:
        self.socket = accepted
        accepted.settimeout(None)
        with accepted.makefile("rb") as stream:
            method, target, _ = stream.readline().decode("latin-1").split(" ")
            headers = http.client.parse_headers(stream)
            body = stream.read(int(headers.get("content-length", 0)))
        self.request = Request(method, target, headers.items(), body)

    def reply(self, response: Response) -> None:
        body = response.body or b""
        headers = [f"{name}: {value}" for name, value in response.headers if name.lower() not in SET_BY_THE_SERVER]
        head = [f"HTTP/1.1 {response.status} ", *headers, f"content-length: {len(body)}", "", ""]
        # lab may have stopped waiting.
        with contextlib.suppress(OSError):
            self.socket.sendall("\r\n".join(head).encode("latin-1", "replace") + body)
        self.socket.close()


def serve(app: App, channel: Channel, serving: str) -> dict[str, Any]:
    """Gives the order that ends it."""
    with contextlib.ExitStack() as stack:
        server = InPlace(app) if serving == "in-place" else Forks(app, keeps_context=serving != "from-forks")
        stack.callback(server.close)
        selector = stack.enter_context(selectors.PollSelector())
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
        for actor, listener in enumerate(listeners):
            selector.register(listener, selectors.EVENT_READ, actor)
        selector.register(channel.socket, selectors.EVENT_READ)
        channel.report("serving", ports=[listener.getsockname()[1] for listener in listeners])
        while True:
            actor = selector.select()[0][0].data
            if actor is not None:
                # A connection that closes early is no request.
                with contextlib.suppress(ValueError, ConnectionError):
                    connection = Connection(listeners[actor].accept()[0])
                    server.start(actor, connection.request, connection.reply, connection.socket)
                continue
            order = channel.next_order()
            if order["do"] == "check":
                channel.report("checked", has_died=server.take_death(order["actor"]))
            elif order["do"] == "look":
                channel.report("looked", is_at_rest=isinstance(server, Forks) and server.is_at_rest())
            elif order["do"] == "end-calls":
                server.end_calls()
                channel.report("calls-ended")
            else:
                return order
