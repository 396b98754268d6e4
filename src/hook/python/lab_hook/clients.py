"""Gets between each test client and its app."""

import copy
from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any

from . import asgi, wsgi
from .protocol import Headers


def watch_app(client: type, method: str, attribute: str, watched: Callable[[Any], Any]) -> None:
    """The method gets a copy of the client, since a test may look at the app of its own."""
    send = getattr(client, method)

    def send_watched(self: Any, *arguments: Any, **options: Any) -> Any:
        twin = copy.copy(self)
        setattr(twin, attribute, watched(getattr(self, attribute)))
        return send(twin, *arguments, **options)

    setattr(client, method, send_watched)


def watch_werkzeug(module: ModuleType) -> None:
    watch_app(module.Client, "run_wsgi_app", "application", wsgi.watched)


def watch_starlette(module: ModuleType) -> None:
    if hasattr(module, "_TestClientTransport"):
        watch_app(module._TestClientTransport, "handle_request", "app", asgi.watched)


def watch_httpx(module: ModuleType) -> None:
    watch_app(module.ASGITransport, "handle_async_request", "app", asgi.watched)
    watch_app(module.WSGITransport, "handle_request", "app", wsgi.watched)


def django_headers(response: Any) -> Headers:
    cookies = [("Set-Cookie", cookie.OutputString()) for cookie in response.cookies.values()]
    length = [] if response.streaming else [("Content-Length", str(len(response.content)))]
    return [*response.items(), *cookies, *length]


def watch_django(module: ModuleType) -> None:
    """Its handlers give an object in place of speaking WSGI or ASGI. The last that they give is the test's own."""
    handle = module.ClientHandler.__call__
    handle_async = module.AsyncClientHandler.__call__

    def handle_watched(handler: Any, environ: wsgi.Environ) -> Any:
        response: Any = None

        def application(environ: wsgi.Environ, start_response: Callable[..., Any]) -> Iterable[bytes]:
            nonlocal response
            own = response = handle(handler, environ)
            start_response(str(own.status_code), django_headers(own))
            return own.streaming_content if own.streaming else [own.content]

        body = wsgi.watched(application)(environ, lambda *_: None)
        if response.streaming:
            response.streaming_content = body
        return response

    async def handle_async_watched(handler: Any, scope: asgi.Scope) -> Any:
        response: Any = None
        payload = scope.pop("_body_file", module.FakePayload(""))

        async def application(scope: asgi.Scope, receive: asgi.Receive, send: asgi.Send) -> None:
            nonlocal response
            body = module.FakePayload((await receive())["body"])
            own = response = await handle_async(handler, scope | {"_body_file": body})
            headers = [(name.encode(), value.encode()) for name, value in django_headers(own)]
            await send({"type": "http.response.start", "status": own.status_code, "headers": headers})
            content = b"" if own.streaming else own.content
            await send({"type": "http.response.body", "body": content, "more_body": own.streaming})

        async def receive() -> asgi.Message:
            return {"type": "http.request", "body": payload.read()}

        async def send(_: asgi.Message) -> None:
            pass

        await asgi.watched(application)(scope, receive, send)
        return response

    module.ClientHandler.__call__ = handle_watched
    module.AsyncClientHandler.__call__ = handle_async_watched
