"""A request to an ASGI app."""

import asyncio
import contextvars
import sys
import threading
import traceback
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar
from urllib.parse import unquote

from . import calls, clock
from .app import Reply, instances
from .protocol import LARGEST_BODY, Headers, Request, Response
from .turn import Turn
from .wsgi import target_of

Scope = dict[str, Any]
Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]
T = TypeVar("T")

# The async clients of MongoDB, each with the attribute that binds it to one event loop.
BOUND_CLIENTS = [("pymongo", "AsyncMongoClient", "_loop"), ("motor.motor_asyncio", "AsyncIOMotorClient", "_io_loop")]


def headers_of(message: Message) -> Headers:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in message.get("headers", [])]


class Answer:
    """Keeps what an app sends, up to `largest` bytes and a little more."""

    def __init__(self, largest: float) -> None:
        self.largest = largest
        self.start: Message | None = None
        self.body = bytearray()
        self.is_whole = False

    def add(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.start = message
        elif message["type"] == "http.response.body":
            if len(self.body) <= self.largest:
                self.body += message.get("body", b"")
            self.is_whole = not message.get("more_body")

    def response(self) -> Response:
        if self.start is None:
            return Response.of_an_error()
        return Response(self.start["status"], headers_of(self.start), bytes(self.body), self.is_whole)


class AsgiApp:
    def __init__(self, application: Application, scope: Scope) -> None:
        self.servings = ["from-forks", "in-place"]
        self.application = application
        self.scope = dict(scope)
        self.loop = calls.running_loop()
        self.context = contextvars.copy_context()
        self.bound_clients: list[tuple[Any, str]] = []
        self.blocks_its_loop = False

    def prepare_forks(self) -> None:
        for module, name, attribute in BOUND_CLIENTS:
            if kind := getattr(sys.modules.get(module), name, None):
                self.bound_clients += [(client, attribute) for client in instances(kind)]

    def serve_in_a_fork(self, request: Request, reply: Reply) -> None:
        async def serve_and_finish() -> None:
            reply(await self.serve(request, calls.of_this_process))
            # The driver's own tasks never end.
            while tasks := [it for it in asyncio.all_tasks() - {asyncio.current_task()} if not is_the_drivers(it)]:
                await asyncio.wait(tasks)

        for client, attribute in self.bound_clients:
            setattr(client, attribute, None)
        self.context.run(asyncio.SelectorEventLoop().run_until_complete, serve_and_finish())

    def serve_in_place(self, request: Request, call: calls.Call) -> Response:
        # One loop cannot hold two requests that block it.
        if self.loop is None or self.blocks_its_loop:
            return self.context.copy().run(asyncio.run, self.serve(request, call))
        served = self.context.copy().run(asyncio.run_coroutine_threadsafe, self.serve(request, call), self.loop)
        try:
            return served.result()
        finally:
            self.blocks_its_loop |= call.blocks_a_loop

    async def serve(self, request: Request, call: calls.Call | None) -> Response:
        path, _, query = request.target.partition("?")
        scope = self.scope | {
            "method": request.method,
            "path": unquote(path),
            "raw_path": path.encode(),
            "query_string": query.encode(),
            "headers": [(name.lower().encode(), value.encode("latin-1")) for name, value in request.headers],
            "state": dict(self.scope.get("state", {})),
        }
        messages = [{"type": "http.request", "body": request.body or b""}]
        answer = Answer(float("inf"))
        has_answered = asyncio.Event()

        async def receive() -> Message:
            if messages:
                return messages.pop()
            await has_answered.wait()
            return {"type": "http.disconnect"}

        async def send(message: Message) -> None:
            answer.add(message)
            if answer.is_whole:
                has_answered.set()

        try:
            with calls.working_for(call):
                await self.application(scope, receive, send)
        except Exception:
            traceback.print_exc()
        except SystemExit as error:
            # As it is, it would end the test's own loop.
            raise RuntimeError("the app has exited") from error
        return answer.response() if answer.is_whole else Response.of_an_error()


def is_the_drivers(task: "asyncio.Task[Any]") -> bool:
    return task.get_name().startswith("pymongo")


async def in_a_thread(work: Callable[[], T]) -> T:
    """The loop goes on meanwhile, for other requests and for trials. A pool could run out of threads."""
    loop = calls.running_loop()
    if loop is None:
        return work()
    done: Future[T] = Future()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    done.set_running_or_notify_cancel()
    with clock.stopped_in(loop):
        threading.Thread(target=run, daemon=True).start()
        return await asyncio.wrap_future(done)


def watched(application: Application) -> Application:
    async def watch(scope: Scope, receive: Receive, send: Send) -> None:
        # What an app asks of another app is part of its own work.
        if scope["type"] != "http" or calls.current.get() is not None:
            return await application(scope, receive, send)
        messages = [await receive()]
        body = bytearray(messages[0].get("body", b""))
        while messages[-1].get("more_body") and len(body) <= LARGEST_BODY:
            messages.append(await receive())
            body += messages[-1].get("body", b"")
        target = target_of(scope["path"].encode(), as_bytes(scope.get("query_string", b"")))
        request = Request(scope["method"], target, headers_of(scope), bytes(body))
        app = AsgiApp(application, scope)
        turn = await in_a_thread(lambda: Turn(app, request))
        answer = Answer(LARGEST_BODY)

        async def receive_again() -> Message:
            return messages.pop(0) if messages else await receive()

        async def keep_and_send(message: Message) -> None:
            answer.add(message)
            await send(message)

        try:
            with calls.working_for(calls.Call()):
                await application(scope, receive_again, keep_and_send)
        finally:
            turn.end(answer.response())

    return watch


def as_bytes(query: str | bytes) -> bytes:
    """Django's client gives text."""
    return query.encode() if isinstance(query, str) else query
