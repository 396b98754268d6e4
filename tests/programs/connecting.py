"""Connects in many ways, and prints what came of each: connecting.py CASE [ARGUMENT...]"""

import asyncio
import ctypes
import errno
import os
import select
import socket
import ssl
import struct
import sys
import threading
import time
from pathlib import Path

from pymongo import MongoClient


def tell(name, attempt):
    try:
        result = attempt()
    except ssl.SSLError:
        result = "no TLS"
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(f"{name}: {result}", flush=True)


def ask(address, message=b"PING\r\n"):
    """With no message, the server must speak first."""
    with socket.create_connection(address, timeout=60) as connection:
        if message:
            connection.sendall(message)
        return connection.recv(100).decode().splitlines()[0]


def over_tls(address, name):
    with socket.create_connection(address, timeout=60) as connection:
        ssl.create_default_context().wrap_socket(connection, server_hostname=name)


def mongodb(host, port):
    return MongoClient(host, port, directConnection=True).admin.command("hello")["isWritablePrimary"]


def over_unix(name):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(name)
        return "connected"


def own_server():
    """It answers in a process of its own, which is not the one that asks."""
    server = socket.create_server(("127.0.0.1", 0))
    if os.fork() == 0:
        os.setsid()
        while True:
            client, _ = server.accept()
            if client.recv(100):
                client.sendall(b"own")
    with server:
        return server.getsockname()


def closed_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()


def datagram():
    server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
    server.bind(("127.0.0.1", 0))
    client.connect(server.getsockname())
    client.send(b"arrived")
    return server.recv(100).decode()


def connect_twice(address):
    with socket.socket() as connection:
        connection.setblocking(False)
        connection.connect_ex(address)
        select.select([], [connection], [])
        connection.connect(address)


async def from_a_loop(address):
    reader, writer = await asyncio.open_connection(*address)
    writer.write(b"PING\r\n")
    return (await reader.read(100)).decode()


def slow_driver(address):
    """Its hello comes late, and in two pieces."""
    body = b"\x10hello\x00\x01\x00\x00\x00\x02$db\x00\x06\x00\x00\x00admin\x00\x00"
    message = struct.pack("<5IBI", 25 + len(body), 1, 0, 2013, 0, 0, 4 + len(body)) + body
    with socket.create_connection(address, timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        time.sleep(0.5)
        connection.sendall(message[:3])
        connection.sendall(message[3:])
        return b"setName" in connection.recv(10000)


def ring():
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.syscall(425, 1, ctypes.create_string_buffer(120)) < 0:
        raise OSError(ctypes.get_errno(), "")


def on_this_machine(refused, allowed, greets):
    refused, allowed, greets = (("127.0.0.1", int(port)) for port in (refused, allowed, greets))
    own = own_server()
    tell("own", lambda: ask(own))
    tell("own, from a loop", lambda: asyncio.run(from_a_loop(own)))
    tell("own, twice", lambda: connect_twice(own))
    tell("own, as MongoDB", lambda: mongodb(*own))
    tell("closed", lambda: ask(closed_port()))
    tell("datagram", datagram)
    tell("refused", lambda: ask(refused))
    tell("refused, in silence", lambda: ask(refused, b""))
    tell("refused, over IPv6", lambda: ask(("::ffff:127.0.0.1", refused[1])))
    tell("refused, with fast open", lambda: socket.socket().sendto(b"PING", socket.MSG_FASTOPEN, refused))
    tell("ring", ring)
    tell("allowed", lambda: ask(allowed))
    tell("allowed, as slow MongoDB", lambda: slow_driver(allowed))
    tell("greeting", lambda: ask(greets, b""))
    tell("MongoDB's socket", lambda: over_unix("mongodb-27017.sock"))
    tell("a link to it", lambda: over_unix("link.sock"))
    tell("another socket", lambda: over_unix("cache.sock"))


def on_another_machine():
    tell("27017 here", lambda: mongodb("localhost", 27017))
    tell("a known port here", lambda: mongodb("localhost", 4000))
    tell("MongoDB there", lambda: mongodb("pay.test", 5000))
    tell("TLS at MongoDB's port", lambda: over_tls(("pay.test", 27018), "pay.test"))
    tell("TLS at a known host", lambda: over_tls(("db.test", 5000), "db.test"))
    tell("allowed", lambda: ask(("pay.test", 6000)))
    tell("allowed and closed", lambda: ask(("pay.test", 6001)))
    tell("refused", lambda: ask(("cache.test", 5000)))
    tell("refused TLS", lambda: over_tls(("cache.test", 443), "api.cache.test"))


def far_machine():
    """Notes each connection with its first bytes, and answers it."""

    def serve(server):
        while True:
            client, _ = server.accept()
            with client:
                first = client.recv(4)
                print(*client.getsockname(), first, flush=True)
                if first:
                    client.recv(10000)
                    client.sendall(b"far")

    for port in (80, 443, 5000, 6000, 27018):
        threading.Thread(target=serve, args=[socket.create_server(("", port))]).start()
    Path("listening").touch()


def after_lab(port):
    tell("before", lambda: ask(("127.0.0.1", int(port))))
    Path("keeper").write_text(f"{os.getppid()}\n")
    deadline = time.monotonic() + 600
    while not Path("go").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    tell("after", lambda: ask(("127.0.0.1", int(port))))


def hidden(port):
    ctypes.CDLL(None).prctl(4, 0)  # PR_SET_DUMPABLE
    ask(("127.0.0.1", int(port)))


def forbid(call, *command):
    """Runs a command that may not make this system call, as in a container."""
    number = {"pidfd_getfd": 438, "seccomp": 317 if os.uname().machine == "x86_64" else 277}[call]
    rules = [(0x20, 0, 0, 0), (0x15, 0, 1, number), (0x06, 0, 0, 0x50000 | errno.EPERM), (0x06, 0, 0, 0x7FFF0000)]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    libc = ctypes.CDLL(None)
    assert libc.prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
    assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(program))) == 0  # PR_SET_SECCOMP
    os.execvp(command[0], command)


globals()[sys.argv[1]](*sys.argv[2:])
