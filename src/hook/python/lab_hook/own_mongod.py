"""Tells lab when the tests start a MongoDB of their own."""

import functools
from types import ModuleType
from typing import Any


def watch_subprocess(subprocess: ModuleType) -> None:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def tell_and_start(process: Any, args: Any, *arguments: Any, **options: Any) -> None:
        if isinstance(args, list | tuple) and "--dbpath" in args:
            from .protocol import Channel  # Most processes never speak to lab.

            channel = Channel()
            channel.report("own-mongod", is_replica_set="--replSet" in args)
            channel.next_order()
            channel.socket.close()
        start(process, args, *arguments, **options)

    subprocess.Popen.__init__ = tell_and_start
