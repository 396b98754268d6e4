"""A request to a WSGI app."""

import io
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from urllib.parse import quote, unquote

from . import calls
from .app import Reply
from .protocol import LARGEST_BODY, Headers, Request, Response
from .turn import Turn

Environ = dict[str, Any]
Application = Callable[[Environ, Callable[..., Any]], Iterable[bytes]]

UNPREFIXED = ("CONTENT_TYPE", "CONTENT_LENGTH")
# These belong to the test's own request.
NOT_FOR_TRIALS = ("werkzeug.request", "werkzeug.debug.preserve_context")


def is_a_header(key: str) -> bool:
    return key.startswith("HTTP_") or key in UNPREFIXED


def target_of(path: bytes, query: bytes) -> str:
    return quote(path, safe="/!$&'()*+,;=:@") + ("?" + quote(query, safe="/!$&'()*+,;=:@%?[]") if query else "")


def request_of(environ: Environ) -> Request:
    length = str(environ.get("CONTENT_LENGTH") or 0)
    body = None
    if length.isdigit() and int(length) <= LARGEST_BODY and "HTTP_TRANSFER_ENCODING" not in environ:
        body = environ["wsgi.input"].read(int(length)) if int(length) else b""
        environ["wsgi.input"] = io.BytesIO(body)
    named = {key.removeprefix("HTTP_"): value for key, value in environ.items() if is_a_header(key)}
    headers = [(name.replace("_", "-").lower(), str(value)) for name, value in named.items()]
    path, query = (environ.get(key, "").encode("latin-1", "replace") for key in ("PATH_INFO", "QUERY_STRING"))
    return Request(environ["REQUEST_METHOD"], target_of(path, query), headers, body)


class Answer:
    """Keeps what an app says."""

    def __init__(self) -> None:
        self.response = Response(500, [], b"", is_whole=False)
        self.body = bytearray()

    def start(self, status: str, headers: Headers, *_: object) -> Callable[[bytes], None]:
        self.response.status = int(status[:3])
        self.response.headers = [(name, str(value)) for name, value in headers]
        return self.body.extend

    def has_a_length(self) -> bool:
        return self.response.status in (204, 304) or "content-length" in (n.lower() for n, _ in self.response.headers)

    def ended(self, *, is_whole: bool) -> Response:
        return Response(self.response.status, self.response.headers, bytes(self.body), is_whole)


class WsgiApp:
    def __init__(self, application: Application, environ: Environ) -> None:
        self.servings = ["from-forks", "from-forks-in-context", "in-place"]
        self.application = application
        self.environ = {key: value for key, value in environ.items() if not is_a_header(key)}
        for key in NOT_FOR_TRIALS:
            self.environ.pop(key, None)

    def prepare_forks(self) -> None:
        pass

    def serve_in_a_fork(self, request: Request, reply: Reply) -> None:
        reply(self.serve(request))

    def serve_in_place(self, request: Request, call: calls.Call) -> Response:
        with calls.working_for(call):
            return self.serve(request)

    def serve(self, request: Request) -> Response:
        path, _, query = request.target.partition("?")
        environ = self.environ | {
            "REQUEST_METHOD": request.method,
            "PATH_INFO": unquote(path, "latin-1"),
            "QUERY_STRING": query,
            "RAW_URI": request.target,
            "REQUEST_URI": request.target,
            "wsgi.input": io.BytesIO(request.body or b""),
        }
        for name, value in request.headers:
            key = name.upper().replace("-", "_")
            environ[key if key in UNPREFIXED else f"HTTP_{key}"] = value
        answer = Answer()
        try:
            chunks = self.application(environ, answer.start)
            for chunk in chunks:
                answer.body += chunk
            close(chunks)
        except Exception:
            traceback.print_exc()
            return Response.of_an_error()
        return answer.ended(is_whole=True)


def close(chunks: Iterable[bytes]) -> None:
    if hasattr(chunks, "close"):
        chunks.close()


class Body:
    """The body of the test's own request. Its turn ends with it."""

    def __init__(self, chunks: Iterable[bytes], answer: Answer, turn: Turn, call: calls.Call) -> None:
        self.chunks = chunks
        self.rest = self.read(answer, turn, call)
        # A test that only looks at the status would never read to the end.
        if answer.has_a_length():
            self.rest = iter(list(self.rest))

    def read(self, answer: Answer, turn: Turn, call: calls.Call) -> Iterator[bytes]:
        chunks = iter(self.chunks)
        response = None
        try:
            while True:
                with calls.working_for(call):
                    chunk = next(chunks, None)
                if chunk is None:
                    response = answer.ended(is_whole=True)
                    return
                if len(answer.body) <= LARGEST_BODY:
                    answer.body += chunk
                yield chunk
        except Exception:
            response = Response.of_an_error()
            raise
        finally:
            turn.end(response or answer.ended(is_whole=False))

    def __iter__(self) -> "Body":
        return self

    def __next__(self) -> bytes:
        return next(self.rest)

    def close(self) -> None:
        close(self.rest)
        close(self.chunks)


def watched(application: Application) -> Application:
    def watch(environ: Environ, start_response: Callable[..., Any]) -> Iterable[bytes]:
        # What an app asks of another app is part of its own work.
        if calls.current.get() is not None:
            return application(environ, start_response)
        turn = Turn(WsgiApp(application, environ), request_of(environ))
        answer = Answer()
        call = calls.Call()

        def start(*arguments: Any, **options: Any) -> Any:
            answer.start(*arguments)
            return start_response(*arguments, **options)

        try:
            with calls.working_for(call):
                chunks = application(environ, start)
        except BaseException:
            turn.end(Response.of_an_error())
            raise
        return Body(chunks, answer, turn, call)

    return watch
