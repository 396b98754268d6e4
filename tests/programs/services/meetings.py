"""Bugs that need two requests which the tests never send to one object, or a state that they never reach.

With FIXED in the environment, each route is correct.
"""

import os
import secrets
import time
import uuid

from bson import ObjectId
from flask import abort, redirect, request
from kit import app, call, caller, client, db, main, together
from pymongo import MongoClient
from pymongo.errors import AutoReconnect, DuplicateKeyError, PyMongoError

FIXED = "FIXED" in os.environ


def in_turn(name, work):
    """If fixed, in a transaction that first writes a document which all such work shares."""

    def after_the_write(session):
        db[f"turns_of_{name}"].update_one({"_id": 1}, {"$inc": {"turn": 1}}, upsert=True, session=session)
        return work(session)

    if not FIXED:
        return work(None) or "ok"
    with client.start_session() as session:
        return session.with_transaction(after_the_write) or "ok"


def add_to(collection, id, field, value):
    """Right for one caller, however often it calls."""
    values = {*collection.find_one({"_id": id})[field], value}
    change = {"$addToSet": {field: value}} if FIXED else {"$set": {field: sorted(values)}}
    collection.update_one({"_id": id}, change)
    return "ok"


def two_likes():
    @app.post("/posts/<int:id>/like")
    def like(id):
        return add_to(db.posts, id, "likes", caller())

    def tests():
        for id, user in [(1, "ann"), (2, "bob")]:
            db.posts.insert_one({"_id": id, "likes": []})
            call("POST", f"/posts/{id}/like", user=user)

    return tests


def two_signatures():
    """The second user only logs in, and does so last. A request needs its user's own session, CSRF token and name."""

    @app.post("/login")
    def log_in():
        session = {"_id": secrets.token_hex(12), "csrf": secrets.token_hex(12), "user": request.json["name"]}
        db.users.find_one({"name": request.json["name"]}) or abort(401)
        db.sessions.insert_one(session)
        return {"session_id": session["_id"], "csrf_token": session["csrf"]}

    @app.post("/petitions/<int:id>/sign")
    def sign(id):
        session = db.sessions.find_one({"_id": request.cookies["sid"]}) or abort(401)
        if request.form["_csrf"] != session["csrf"] or request.form["as"] != session["user"]:
            abort(403)
        return add_to(db.petitions, id, "names", session["user"])

    def tests():
        db.users.insert_many([{"name": "ann"}, {"name": "bob"}])
        db.petitions.insert_one({"_id": 1, "names": []})
        ann = call("POST", "/login", {"name": "ann"})
        form = f"_csrf={ann['csrf_token']}&as=ann".encode()
        call("POST", "/petitions/1/sign", data=form, Cookie=f"sid={ann['session_id']}")
        call("POST", "/login", {"name": "bob"})

    return tests


def two_votes():
    """The body says who votes, and the second voter is not there yet when the first one votes."""

    @app.post("/votes")
    def vote():
        db.voters.find_one({"_id": request.json["voter"]}) or abort(404)
        return add_to(db.polls, request.json["poll"], "voters", request.json["voter"])

    def tests():
        for poll, voter in [(1, 11), (2, 12)]:
            db.voters.insert_one({"_id": voter})
            db.polls.insert_one({"_id": poll, "voters": []})
            call("POST", "/votes", {"poll": poll, "voter": voter})

    return tests


def one_user():
    @app.post("/keys/<int:id>/use")
    def use(id):
        db.keys.update_one({"_id": id}, {"$inc": {"uses": 1}})
        return "ok"

    def tests():
        db.keys.insert_one({"_id": 1})
        call("POST", "/keys/1/use", X_Api_Key="the-only-one")

    return tests


def swapped_parents():
    @app.patch("/nodes/<int:id>")
    def move(id):
        def work(session):
            above = request.json["parent"]
            while above is not None:
                if above == id:
                    abort(409)
                above = db.nodes.find_one({"_id": above}, session=session)["parent"]
            db.nodes.update_one({"_id": id}, {"$set": {"parent": request.json["parent"]}}, session=session)

        return in_turn("nodes", work)

    def tests():
        db.nodes.insert_many([{"_id": 1, "parent": None}, {"_id": 2, "parent": None}])
        call("PATCH", "/nodes/1", {"parent": 2})

    return tests


def third_field():
    @app.patch("/me")
    def edit():
        profile = db.profiles.find_one({"_id": 1})
        db.profiles.update_one({"_id": 1}, {"$set": request.json if FIXED else profile | request.json})
        return "ok"

    def tests():
        db.profiles.insert_one({"_id": 1, "name": "x", "email": "x"})
        for change in [{"name": "a"}, {"name": "b"}, {"email": "c"}]:
            call("PATCH", "/me", change)

    return tests


def orphan():
    """The tests try other kinds of folder before one that has a parent."""

    @app.post("/folders")
    def create():
        def work(session):
            parent = request.json.get("parent")
            if parent:
                db.folders.find_one({"_id": ObjectId(parent)}, session=session) or abort(404)
            db.folders.find_one({request.json["kind"]: True}, session=session) and abort(409)
            return {"id": str(db.folders.insert_one({"parent": parent}, session=session).inserted_id)}

        return in_turn("folders", work)

    @app.delete("/folders/<id>")
    def remove(id):
        def work(session):
            db.folders.find_one({"parent": id}, session=session) and abort(409)
            db.folders.delete_one({"_id": ObjectId(id)}, session=session)

        return in_turn("folders", work)

    def tests():
        ids = [call("POST", "/folders", {"kind": kind})["id"] for kind in "ab"]
        call("POST", "/folders", {"kind": "a", "parent": ids[0]})
        call("DELETE", f"/folders/{ids[1]}")

    return tests


def orphan_of_an_upload():
    """Its parent is a number, in a part that is JSON."""

    @app.post("/photos")
    def upload():
        def work(session):
            album = app.json.loads(request.form["about"])["album"]
            db.albums.find_one({"_id": album}, session=session) or abort(404)
            db.photos.insert_one({"album": album}, session=session)

        return in_turn("albums", work)

    @app.post("/albums/remove")
    def remove_album():
        def work(session):
            db.photos.find_one({"album": request.json["which"]}, session=session) and abort(409)
            db.albums.delete_one({"_id": request.json["which"]}, session=session)

        return in_turn("albums", work)

    def tests():
        db.albums.insert_many([{"_id": 1}, {"_id": 2}])
        head = 'Content-Disposition: form-data; name="about"\r\nContent-Type: application/json'
        parts = f'--x\r\n{head}\r\n\r\n{{"album": 1}}\r\n--x--\r\n'
        call("POST", "/photos", data=parts.encode(), Content_Type="multipart/form-data; boundary=x")
        call("POST", "/albums/remove", {"which": 2})

    return tests


def looks_up_like_prisma():
    def find(slug):
        match = {"$expr": {"$and": [{"$eq": ["$slug", {"$literal": slug}]}, {"$ne": ["$slug", "$$REMOVE"]}]}}
        return next(db.carts.aggregate([{"$match": match}, {"$limit": 1}]), None) or abort(404)

    @app.put("/carts/<slug>")
    def edit_cart(slug):
        changed = db.carts.update_one({"_id": find(slug)["_id"]}, {"$set": {"total": 30}}, upsert=not FIXED)
        return "ok" if changed.matched_count or not FIXED else abort(404)

    @app.delete("/carts/<slug>")
    def remove_cart(slug):
        return "ok" if db.carts.delete_one({"_id": find(slug)["_id"]}).deleted_count else abort(404)

    def tests():
        db.carts.insert_many([{"slug": "red"}, {"slug": "blue"}])
        call("PUT", "/carts/red")
        call("DELETE", "/carts/blue")

    return tests


def overdraft():
    @app.post("/withdrawals")
    def withdraw():
        amount = request.json["amount"]
        if db.accounts.find_one({"_id": 1})["balance"] < amount:
            abort(409)
        covered = {"balance": {"$gte": amount}} if FIXED else {}
        changed = db.accounts.update_one({"_id": 1, **covered}, {"$inc": {"balance": -amount}})
        return "ok" if changed.matched_count else abort(409)

    def tests():
        db.accounts.insert_one({"_id": 1, "balance": 100})
        call("POST", "/withdrawals", {"amount": 15})

    return tests


def waiting_list():
    @app.post("/guests")
    def invite():
        def work(session):
            is_full = db.guests.count_documents({"state": "in"}, session=session) >= 4
            guest = {"name": request.json["name"], "state": "waiting" if is_full else "in"}
            db.guests.insert_one(guest, session=session)
            return {"waiting": is_full}

        return in_turn("guests", work)

    return lambda: call("POST", "/guests", {"name": "a"})


def quota_of_names():
    """The same request is refused at once, for its name."""

    @app.post("/projects")
    def start():
        def work(session):
            db.projects.find_one({"name": request.json["name"]}, session=session) and abort(409)
            if db.projects.count_documents({}, session=session) >= 3:
                abort(402)
            db.projects.insert_one({"name": request.json["name"]}, session=session)

        return in_turn("projects", work)

    def tests():
        db.projects.create_index("name", unique=True)
        call("POST", "/projects", {"name": "first"})

    return tests


def one_each():
    """It takes four users to go past the limit."""

    @app.post("/courses/<int:id>/join")
    def join(id):
        people = db.courses.find_one({"_id": id})["people"]
        if caller() in people or len(people) >= 3:
            abort(409)
        as_read = {"people": people} if FIXED else {"people": {"$ne": caller()}}
        joined = db.courses.update_one({"_id": id, **as_read}, {"$push": {"people": caller()}})
        return "ok" if joined.matched_count else abort(409)

    def tests():
        db.courses.insert_one({"_id": 1, "people": []})
        for user in ["bob", "eve", "joe"]:
            call("GET", "/", user=user)
        call("POST", "/courses/1/join", user="ann")

    return tests


def far_edge():
    """Only the tests get this far. They fill one bus among others, and a full one says so with 200."""

    @app.post("/buses/<int:id>/seats")
    def board(id):
        def work(session):
            if db.seats.count_documents({"bus": id}, session=session) >= 25:
                return {"seat": None}
            db.seats.insert_one({"bus": id}, session=session)

        return in_turn("seats", work)

    return lambda: [call("POST", f"/buses/{id}/seats") for id in [1] * 25 + [2, 3, 1]]


def no_edge():
    @app.post("/notes")
    def note():
        if db.notes.count_documents({}) >= 1000:
            abort(402)
        db.notes.insert_one({})
        return "ok"

    @app.post("/events")
    def event():
        db.events.insert_one({})
        return "ok"

    return lambda: [call("POST", path) for path in ["/notes", "/events"]]


def fails_open():
    @app.put("/pages/<int:id>")
    def edit_page(id):
        try:
            is_locked = db.locks.find_one({"_id": id})
        except PyMongoError:
            is_locked = abort(503) if FIXED else False
        if is_locked:
            abort(403)
        db.pages.update_one({"_id": id}, {"$set": request.json}, upsert=True)
        return "ok"

    @app.post("/pages/<int:id>/publish")
    def publish(id):
        try:
            if db.locks.find_one({"_id": id}):
                return redirect("/locked")
        except PyMongoError:
            if FIXED:
                return redirect("/later")
        db.published.insert_one({"page": id})
        return redirect("/done")

    def tests():
        db.locks.insert_one({"_id": 2})
        for id in [1, 2]:
            call("PUT", f"/pages/{id}", {"text": "x"})
            call("POST", f"/pages/{id}/publish")

    return tests


def trips_over_itself():
    tickets = MongoClient(os.environ["MONGODB_URI"], retryWrites=False).get_default_database().tickets

    @app.post("/tickets")
    def open_ticket():
        ticket = {"_id": str(uuid.uuid4())}
        for _ in range(5):
            try:
                tickets.insert_one(ticket)
                return ticket
            except AutoReconnect:
                time.sleep(0.1)
            except DuplicateKeyError:
                return ticket if FIXED else abort(500)
        abort(503)

    return lambda: call("POST", "/tickets")


def users():
    return together(two_likes, two_signatures, two_votes, one_user)


def objects():
    return together(swapped_parents, third_field, orphan, orphan_of_an_upload, looks_up_like_prisma)


def edges():
    return together(overdraft, waiting_list, quota_of_names, one_each, far_edge, no_edge)


def faults():
    return together(fails_open, trips_over_itself)


main(globals())
