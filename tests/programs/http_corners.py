"""A service and its caller, which fails unless each corner of HTTP arrives as it was sent."""

import gzip
import http.client
import os
import socket
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pymongo import MongoClient

PORT = int(os.environ["PORT"])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, body, **headers):
        self.send_response(200)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        if self.path == "/pay":
            attempts = []
            with db.client.start_session() as session:
                session.with_transaction(lambda it: attempts.append(db.paid.insert_one({"_id": 1}, session=it)))
            # The header of gzip has the time, so only what is decoded can be the same twice.
            body = f'{{"attempts": {len(attempts)}}}'.encode()
            return self.answer(gzip.compress(body, mtime=time.time_ns() % 2**31), Content_Encoding="gzip")
        if "Transfer-Encoding" in self.headers:
            return self.answer(b"".join(iter(self.chunk, b"")))
        self.answer(self.rfile.read(int(self.headers["Content-Length"])))

    def chunk(self):
        return self.rfile.read(int(self.rfile.readline(), 16) + 2)[:-2]

    def do_GET(self):
        if self.path == "/upgrade":
            self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n")
            self.wfile.write(self.rfile.readline())
        elif self.path == "/chunks":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n1\r\nb\r\n0\r\n\r\n")
        else:
            self.answer(
                b"", X_Seen=" ".join(f"{k}={v}" for k, v in self.headers.items()), X_Port=self.client_address[1]
            )


def call():
    connection = http.client.HTTPConnection("127.0.0.1", PORT)

    def ask(*request):
        connection.request(*request)
        response = connection.getresponse()
        return response.read(), response.headers

    _, first = ask("GET", "/", None, {"Host": "shop.test", "oDD": "1"})
    assert first["X-Seen"] == "Accept-Encoding=identity Host=shop.test oDD=1", first
    assert ask("GET", "/chunks")[0] == b"ab"
    assert ask("POST", "/", iter([b"c", b"d"]))[0] == b"cd"
    assert ask("POST", "/large", b"x" * 3_000_000)[0] == b"x" * 3_000_000
    assert ask("GET", "/")[1]["X-Port"] == first["X-Port"]
    assert gzip.decompress(ask("POST", "/pay")[0]).startswith(b"{")
    for head, first_reply, last in [
        (b"POST /expect HTTP/1.1\r\nHost: a\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n", b" 100 ", b"hi\n"),
        (b"GET /upgrade HTTP/1.1\r\nHost: a\r\nConnection: upgrade\r\nUpgrade: echo\r\n\r\n", b" 101 ", b"hi\n"),
    ]:
        with socket.create_connection(("127.0.0.1", PORT)) as raw:
            raw.sendall(head)
            assert first_reply in raw.recv(1000)
            raw.sendall(last)
            assert last in raw.makefile("rb")
    with socket.create_connection(("127.0.0.1", PORT)) as raw:
        raw.sendall(b"\x01 no HTTP\n")
        assert raw.recv(1000)


if sys.argv[1] == "serve":
    db = MongoClient(os.environ["MONGODB_URI"]).get_default_database()
    ThreadingHTTPServer(("127.0.0.1", PORT), Handler).serve_forever()
call()
