"""Takes one request of a test past lab."""

import os

from . import calls, clock, runners
from .app import App
from .protocol import Channel, Request, Response, encoded


class Turn:
    def __init__(self, app: App, request: Request) -> None:
        """Returns when the request may go on. Until then, lab may have the app serve its trials."""
        calls.follow()
        with clock.stopped():
            self.channel = Channel()
            sender = {"process": os.getpid(), "can_fork": True, "ties_commands": True}
            self.channel.report("request", test=runners.current_test, sender=sender, request=encoded(request))
            order = self.channel.next_order()
            while order["do"] == "serve":
                from . import pause  # Most processes never pause.

                order = pause.serve(app, self.channel, forks=order["forks"])

    def end(self, response: Response) -> None:
        """Returns when the test may go on."""
        with clock.stopped():
            self.channel.report("answer", response=encoded(response))
            self.channel.next_order()
            self.channel.socket.close()
