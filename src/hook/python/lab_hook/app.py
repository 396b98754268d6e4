"""What a pause needs of the app that its test calls."""

import gc
from collections.abc import Callable
from typing import Any, Protocol

from .calls import Call
from .protocol import Request, Response

Reply = Callable[[Response], None]


class App(Protocol):
    # The ways of serving that suit it, in the order in which lab tries them.
    servings: list[str]

    def prepare_forks(self) -> None: ...

    def serve_in_a_fork(self, request: Request, reply: Reply) -> None: ...

    def serve_in_place(self, request: Request, call: Call) -> Response: ...


def instances(kind: type) -> list[Any]:
    objects = gc.get_objects()
    kinds = {each for each in set(map(type, objects)) if kind in each.__mro__}
    return [each for each in objects if type(each) in kinds]
