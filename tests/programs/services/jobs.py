"""Services with much to try, and services of which there can be only one copy."""

import os
import socket
import sqlite3

from kit import app, call, db, every, is_service, main, racy_increment, together
from pymongo import WriteConcern


def many_routes():
    """ROUTES routes on one document. One in ten has a lost update, and the others are atomic."""
    numbers = range(int(os.environ.get("ROUTES", "20")))
    names = ["op" + "".join("abcdefghij"[int(digit)] for digit in str(number)) for number in numbers]

    @app.post("/things/<int:thing>/<name>")
    def change(thing, name):
        db.users.find_one({"_id": "ann"})
        if name.endswith("j"):
            count = db.things.find_one({"_id": thing}).get(name, 0)
            db.things.update_one({"_id": thing}, {"$set": {name: count + 1}})
        else:
            db.things.update_one({"_id": thing}, {"$inc": {name: 1}})
        return "ok"

    def tests():
        db.things.insert_one({"_id": 1})
        for name in names:
            call("POST", f"/things/1/{name}")

    return tests


def counter():
    @app.post("/count")
    def count():
        return racy_increment(db.counters, {"_id": 1})

    def tests():
        db.counters.insert_one({"_id": 1, "n": 0})
        call("POST", "/count")

    return tests


def tied_by_an_index():
    """Each route writes a field of its own. Only an index on both fields makes the two meet."""

    @app.post("/slots/<any(day, room):field>")
    def move(field):
        db.slots.update_one({"_id": 1}, {"$set": {field: 1}})
        db.slots.update_one({"_id": 1}, {"$set": {field: 2}})
        return "ok"

    def tests():
        db.slots.create_index(["day", "room"], unique=True)
        for field in ["day", "room"]:
            db.slots.delete_many({})
            db.slots.insert_many([{"_id": 1, "day": 0, "room": 0}, {"_id": 2, "day": 1, "room": 1}])
            call("POST", f"/slots/{field}")

    return tests


def with_history():
    """Its requests find documents that later ones change or delete, and a collection that is dropped in between."""

    @app.post("/tickets/<int:ticket>/punch")
    def punch(ticket):
        return racy_increment(db.tickets, {"_id": ticket})

    @app.post("/seats")
    def book():
        if db.seats.count_documents({}) >= 3:
            return "full", 409
        db.seats.insert_one({})
        return "ok"

    def tests():
        db.tickets.insert_one({"_id": 1, "n": 0})
        call("POST", "/tickets/1/punch")
        call("POST", "/seats")
        db.tickets.drop()
        db.seats.delete_many({})

    return tests


def much_to_try():
    return together(many_routes, tied_by_an_index, with_history)


def worker():
    def send_a_mail():
        if mail := db.outbox.find_one_and_update({"is_taken": False}, {"$set": {"is_taken": True}}):
            db.sent.insert_one({"_id": mail["_id"]})

    every(0.05, send_a_mail)

    @app.post("/mails")
    def mail():
        db.outbox.insert_one({"_id": 1, "is_taken": False})
        return "ok"

    return lambda: call("POST", "/mails")


def worker_beside_a_race():
    return together(counter, worker)


def with_a_fixed_port():
    tests = counter()

    def listen_and_test():
        with socket.create_server(("127.0.0.1", int(os.environ["FIXED_PORT"]))):
            tests()

    return listen_and_test


def with_sqlite():
    if is_service:
        sqlite3.connect("sessions.sqlite3").execute("create table if not exists sessions (id)")
    return counter()


def waits_for_two_members():
    @app.post("/count")
    def count():
        return racy_increment(db.counters.with_options(write_concern=WriteConcern(w=2)), {"_id": 1})

    def tests():
        db.counters.insert_one({"_id": 1, "n": 0})
        call("POST", "/count")

    return tests


main(globals())
