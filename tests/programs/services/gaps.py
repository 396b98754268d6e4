"""Services that stop working during a run, that hide a request from a recording, or that answer by chance."""

import datetime
import fcntl
import hashlib
import http.client
import os
import pathlib
import random
import secrets
import subprocess
import sys
import threading
import time

from flask import abort, request
from kit import app, call, caller, db, every, main, now, racy_increment


def add_to_stock():
    """Adds a route with a lost update, and gives its test."""
    app.post("/stock/add")(lambda: racy_increment(db.stock, {"_id": 1}))

    def test(**headers):
        db.stock.insert_one({"_id": 1, "n": 0})
        call("POST", "/stock/add", **headers)

    return test


def add_notes():
    @app.post("/notes")
    def note():
        db.notes.insert_one({})
        return "ok"


def tokens_in_memory():
    """Each copy knows only the tokens that it has given since it started."""
    tokens = set()
    test = add_to_stock()

    @app.before_request
    def guard():
        if request.path != "/login" and caller() not in tokens:
            abort(401)

    @app.post("/login")
    def login():
        tokens.add(token := secrets.token_hex(16))
        return {"token": token}

    return lambda: test(user=call("POST", "/login")["token"])


def stored_session():
    """The session that the tests got has run out before its request is sent again."""
    test = add_to_stock()

    def digest(token):
        return hashlib.sha256(token.encode()).hexdigest()

    @app.before_request
    def guard():
        if request.path != "/login":
            db.sessions.find_one({"_id": digest(request.cookies["sid"]), "ends": {"$gt": now()}}) or abort(401)

    @app.post("/login")
    def login():
        token = secrets.token_hex(16)
        db.sessions.insert_one({"_id": digest(token), "ends": now() + datetime.timedelta(seconds=3)})
        return {"sid": token}

    return lambda: test(Cookie="sid=" + call("POST", "/login")["sid"])


def limited_for_good():
    """The file `allowance` has a character for each request that is still allowed. With no file there is no limit."""
    allowance = pathlib.Path("allowance")
    test = add_to_stock()
    add_notes()

    @app.before_request
    def guard():
        if request.path == "/stock/add" and allowance.exists():
            # Both copies of the service take from it, and in a race they do so at once.
            with allowance.open("r+") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                file.truncate(len(file.read() or abort(429)) - 1)

    @app.get("/openapi.json")
    def document():
        paths = {"/stock/add": {"post": {}}, "/notes": {"post": {}}, "/notes/{note_id}": {"get": {}, "delete": {}}}
        return {"openapi": "3.1.0", "paths": paths}

    def tests():
        test()
        call("POST", "/notes")

    return tests


def cannot_be_aimed():
    """The second request names its cart in a way that cannot be read from it."""

    @app.post("/carts/<name>/items")
    def add(name):
        db.carts.update_one({"_id": name}, {"$inc": {"items": 1}})
        return "ok"

    @app.post("/checkout")
    def check_out():
        db.carts.find_one_and_update({"_id": request.json["cart"][::-1]}, {"$set": {"paid": True}}) or abort(404)
        return "ok"

    def tests():
        db.carts.insert_one({"_id": "red"})
        call("POST", "/carts/red/items")
        db.carts.insert_one({"_id": "blue"})
        call("POST", "/checkout", {"cart": "eulb"})

    return tests


def kept_alive():
    """While the request waits for its turn, gunicorn closes the connections that have been idle for 2 s."""
    add_to_stock()
    add_notes()

    @app.get("/slow")
    def slow():
        time.sleep(1.5)
        return "ok"

    def serve(port):
        import gunicorn.app.base

        class Server(gunicorn.app.base.BaseApplication):
            def load_config(self):
                for name, value in {"bind": f"127.0.0.1:{port}", "threads": 2, "keepalive": 2}.items():
                    self.cfg.set(name, value)

            def load(self):
                return app

        Server().run()

    def tests():
        db.stock.insert_one({"_id": 1, "n": 0})
        connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
        connection.request("POST", "/notes")
        connection.getresponse().read()
        for _ in range(2):
            threading.Thread(target=call, args=["GET", "/slow"]).start()
        time.sleep(0.3)
        connection.request("POST", "/stock/add")
        connection.getresponse().read()

    app.run = serve
    return tests


def offers_h2c():
    """Hypercorn takes the offer of curl, or of a command after the case's name, which gets the addresses."""
    add_to_stock()
    add_notes()

    def serve(port):
        import asyncio

        import hypercorn.asyncio

        config = hypercorn.Config.from_mapping(bind=f"127.0.0.1:{port}")
        asyncio.run(hypercorn.asyncio.serve(app, config, mode="wsgi"))

    def tests():
        db.stock.insert_one({"_id": 1, "n": 0})
        client = sys.argv[3:] or ["curl", "-fsS", "--http2", "-X", "POST"]
        subprocess.run([*client, *(os.environ["BASE_URL"] + path for path in ["/notes", "/stock/add"])], check=True)

    app.run = serve
    return tests


def endless_streams():
    add_notes()

    def events():
        while True:
            yield "data: still here\n\n"
            time.sleep(0.1)

    app.get("/events", endpoint="events")(lambda: app.response_class(events(), mimetype="text/event-stream"))

    @app.post("/jobs")
    def job():
        db.jobs.insert_one({})
        return app.response_class(events(), mimetype="text/event-stream")

    def listen(method, path):
        connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["PORT"]))
        connection.request(method, path, headers={"Accept": "text/event-stream"})
        answer = connection.getresponse()
        answer.readline()
        return answer

    def tests():
        with listen("GET", "/events"):
            call("POST", "/notes")
        listen("POST", "/jobs").close()
        call("POST", "/notes")

    return tests


def other_chances():
    """A value that is null or not, one that may be what was there, and a poller that is slower than a first wait."""
    every(2, lambda: db.carts.update_many({"swept": False}, {"$set": {"swept": True}}))

    @app.post("/users")
    def sign_up():
        db.users.insert_one({"coupon": random.choice([None, "WELCOME"])})
        return {"greeting": random.choice(["hi", "hello"])}

    @app.post("/me/avatar")
    def shuffle():
        db.profiles.find_one({"_id": 1})
        db.profiles.update_one({"_id": 1}, {"$set": {"avatar": random.choice(["cat", "dog"])}, "$inc": {"n": 1}})
        return "ok"

    def tests():
        db.profiles.insert_one({"_id": 1, "avatar": "cat"})
        call("POST", "/users")
        call("POST", "/me/avatar")

    return tests


def other_failures():
    """It tells of a failure in the bodies of successes."""

    @app.post("/rpc")
    def rpc():
        try:
            db[request.json["method"]].insert_one({})
        except Exception:
            return {"jsonrpc": "2.0", "id": 1, "error": {"code": -32603}}
        return {"jsonrpc": "2.0", "id": 1, "result": True}

    @app.post("/seats")
    def book():
        return {"success": db.seats.update_one({"left": 1}, {"$inc": {"left": -1}}).modified_count == 1}

    def tests():
        db.seats.insert_one({"left": 1})
        call("POST", "/seats")
        for method in ["notes", "tags"]:
            call("POST", "/rpc", {"jsonrpc": "2.0", "id": 1, "method": method})

    return tests


main(globals())
