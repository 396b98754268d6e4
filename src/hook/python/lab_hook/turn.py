"""Takes one request of a test past lab."""

import os
import threading

from . import calls, clock, runners
from .app import App
from .protocol import Channel, Request, Response, encoded

# Of the answers that lab may still be looking at.
closing: list[Channel] = []
WAITING = threading.RLock()


class Turn:
    def __init__(self, app: App, request: Request) -> None:
        """Returns when the request may go on. Until then, lab may have the app serve its trials."""
        calls.follow(before_a_tests_write=wait_for_lab)
        wait_for_lab()
        with clock.stopped():
            self.channel = Channel()
            sender = {"process": os.getpid(), "servings": app.servings, "ties_commands": True}
            self.channel.report("request", test=runners.current_test, sender=sender, request=encoded(request))
            order = self.channel.next_order()
            while order["do"] == "serve":
                from . import pause  # Most processes never pause.

                order = pause.serve(app, self.channel, order["serving"])

    def end(self, response: Response) -> None:
        self.channel.report("answer", response=encoded(response))
        closing.append(self.channel)


def wait_for_lab() -> None:
    """Returns when lab has seen all that the requests so far have changed."""
    with WAITING:
        while closing:
            channel = closing.pop()
            with clock.stopped():
                channel.next_order()
            channel.socket.close()
