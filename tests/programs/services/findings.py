"""Bugs that need the right telling. With FIXED in the environment, each route follows the remedy that it gets."""

import os

import gridfs
from bson import ObjectId
from flask import abort, request
from kit import app, call, client, db, main, together
from pymongo.errors import DuplicateKeyError, PyMongoError

FIXED = "FIXED" in os.environ


def alone_on(collection, id, work):
    """If fixed, in a transaction that first writes the one document."""

    def after_the_write(session):
        collection.update_one({"_id": id}, {"$inc": {"version": 1}}, session=session)
        work(session)

    return in_a_transaction(after_the_write if FIXED else work)


def in_a_transaction(work):
    if FIXED:
        with client.start_session() as session:
            session.with_transaction(work)
    else:
        work(None)
    return "ok"


def succeeds(*arguments, **options):
    answer = call(*arguments, **options)
    assert answer == "ok", answer


def overlapping_bookings():
    @app.post("/bookings")
    def book():
        def work(session):
            wish = request.json
            overlap = {"room": wish["room"], "start": {"$lt": wish["end"]}, "end": {"$gt": wish["start"]}}
            if db.bookings.find_one(overlap, session=session):
                abort(409)
            db.bookings.insert_one(dict(wish), session=session)

        return alone_on(db.rooms, request.json["room"], work)

    def tests():
        db.rooms.insert_one({"_id": "A"})
        succeeds("POST", "/bookings", {"room": "A", "start": 10, "end": 12})

    return tests


def partial_refunds():
    @app.post("/payments/<int:id>/refunds")
    def refund(id):
        def work(session):
            so_far = sum(earlier["amount"] for earlier in db.refunds.find({"payment": id}, session=session))
            if so_far + request.json["amount"] > db.payments.find_one({"_id": id}, session=session)["amount"]:
                abort(400)
            db.refunds.insert_one({"payment": id, "amount": request.json["amount"]}, session=session)

        return alone_on(db.payments, id, work)

    def tests():
        db.payments.insert_one({"_id": 1, "amount": 100})
        succeeds("POST", "/payments/1/refunds", {"amount": 60})

    return tests


def signs_up():
    @app.post("/accounts")
    def sign_up():
        if db.accounts.find_one({"email": request.json["email"]}):
            abort(409)
        try:
            db.accounts.insert_one({"email": request.json["email"]})
        except DuplicateKeyError:
            abort(409)
        return "ok"

    def tests():
        db.accounts.create_index("email", unique=FIXED)
        succeeds("POST", "/accounts", {"email": "ann@example.test", "password": "ZZ<b>pw1"}, user="ZZtoken-of-ann")

    return tests


def one_open_loan():
    """Equality is the whole check, but an index would forbid the two closed loans that the tests go on to store."""

    @app.post("/loans")
    def lend():
        def work(session):
            if db.loans.find_one({"book": 1, "state": "open"}, session=session):
                abort(409)
            db.loans.insert_one({"book": 1, "state": "open"}, session=session)

        return alone_on(db.books, 1, work)

    def tests():
        db.books.insert_one({"_id": 1})
        succeeds("POST", "/loans")
        db.loans.insert_many([{"book": 1, "state": "closed"} for _ in range(2)])

    return tests


def last_two_admins():
    @app.delete("/admins/<int:id>")
    def remove_admin(id):
        def work(session):
            if db.admins.count_documents({"team": 1}, session=session) < 2:
                abort(409)
            db.admins.delete_one({"_id": id}, session=session)

        return alone_on(db.teams, 1, work)

    def tests():
        db.teams.insert_one({"_id": 1})
        db.admins.insert_many([{"_id": id, "team": 1} for id in (1, 2)])
        succeeds("DELETE", "/admins/1")
        assert call("DELETE", "/admins/2") != "ok"

    return tests


def follows():
    def find(name):
        return next(db.users.aggregate([{"$match": {"name": {"$eq": name}}}, {"$limit": 1}]))

    @app.post("/follow/<name>")
    def follow(name):
        me = find("ann")
        other = find(name)["_id"]
        following = sorted({*me["following"], other})
        change = {"$addToSet": {"following": other}} if FIXED else {"$set": {"following": following}}
        db.users.update_one({"_id": me["_id"]}, change, upsert=True)  # the line of follows
        return "ok"

    def tests():
        db.users.insert_many([{"_id": name, "name": name, "following": []} for name in ["ann", "bob", "cy"]])
        succeeds("POST", "/follow/bob")
        succeeds("POST", "/follow/cy")

    return tests


def deleted_twice():
    @app.delete("/notes/<int:id>")
    def remove(id):
        db.notes.find_one({"_id": id}) or abort(404)
        if not db.notes.delete_one({"_id": id}).deleted_count and FIXED:
            abort(404)
        return "ok"

    def tests():
        db.notes.insert_one({"_id": 1})
        succeeds("DELETE", "/notes/1")

    return tests


def voucher_shown_twice():
    @app.post("/vouchers/claim")
    def claim():
        voucher = db.vouchers.find_one({"taken": False}) or abort(409)
        condition = {"taken": False} if FIXED else {}
        if not db.vouchers.update_one({"_id": voucher["_id"]} | condition, {"$set": {"taken": True}}).matched_count:
            abort(409)
        return {"voucher": voucher["_id"]}

    def tests():
        db.vouchers.insert_one({"_id": "GIFT", "taken": False})
        assert call("POST", "/vouchers/claim") == {"voucher": "GIFT"}

    return tests


def creates_or_replaces():
    @app.put("/profile")
    def put():
        def work(session):
            profile = db.profiles.find_one({"_id": 1}, session=session) or {}
            db.profiles.replace_one({"_id": 1}, profile | request.json, upsert=True, session=session)

        return in_a_transaction(work)

    @app.delete("/profile")
    def clear():
        return in_a_transaction(lambda session: db.profiles.delete_one({"_id": 1}, session=session))

    def tests():
        db.profiles.insert_one({"_id": 1, "name": "Ann"})
        succeeds("PUT", "/profile", {"town": "Oslo"})
        succeeds("DELETE", "/profile")

    return tests


def has_a_version():
    @app.post("/pages")
    def edit_page():
        version = db.pages.find_one({"_id": 1})["version"]
        if not db.pages.update_one({"_id": 1, "version": version}, {"$inc": {"version": 1}}).matched_count:
            abort(409 if FIXED else 500)
        return "ok"

    def tests():
        db.pages.insert_one({"_id": 1, "version": 7})
        succeeds("POST", "/pages")

    return tests


def order_and_stock():
    @app.post("/orders")
    def order():
        def work(session):
            name = db.products.find_one({"_id": "pen"}, session=session)["name"]
            db.orders.insert_one({"name": name}, session=session)
            db.products.update_one({"_id": "pen"}, {"$inc": {"stock": -1}}, session=session)

        return in_a_transaction(work)

    @app.put("/products/pen")
    def edit():
        return in_a_transaction(lambda it: db.products.update_one({"_id": "pen"}, {"$set": request.json}, session=it))

    def tests():
        db.products.insert_one({"_id": "pen", "name": "pen", "stock": 50})
        succeeds("POST", "/orders")
        succeeds("PUT", "/products/pen", {"name": "biro", "stock": 5})

    return tests


def uploads_beside_a_write():
    @app.post("/scans")
    def scan():
        files = gridfs.GridFS(db)
        id = ObjectId()
        try:
            files.put(b"scan", _id=id)
            db.scans.insert_one({"file": id})
        except PyMongoError:
            if FIXED and not db.scans.find_one({"file": id}):
                files.delete(id)
            raise
        return "ok"

    def tests():
        gridfs.GridFS(db).put(b"earlier")
        succeeds("POST", "/scans")

    return tests


def mails_without_a_transaction():
    def send(key):
        """The other side drops a repeat of a key."""
        if not key or db.other_side.update_one({"_id": key}, {"$set": {"seen": True}}, upsert=True).upserted_id:
            with open("mail.log", "a") as mail:
                mail.write("welcome\n")

    @app.post("/guests")
    def invite():
        send("welcome ann" if FIXED else None)
        db.guests.insert_one({"name": "ann"})
        return "ok"

    return lambda: succeeds("POST", "/guests")


def answers():
    @app.post("/resets")
    def reset():
        try:
            db.resets.insert_one({"name": "ann"})
        except PyMongoError:
            abort(503 if FIXED else 401)
        return "ok"

    @app.post("/names")
    def take_a_name():
        key = ObjectId()
        for _ in range(2):
            try:
                db.names.insert_one({"_id": "ann", "key": key})
                return "ok"
            except DuplicateKeyError:
                return "ok" if FIXED and db.names.find_one({"key": key}) else abort(409)
            except PyMongoError:
                continue
        abort(503)

    return lambda: [succeeds("POST", path) for path in ["/resets", "/names"]]


def checks():
    return together(overlapping_bookings, partial_refunds, signs_up, one_open_loan, last_two_admins)


def updates():
    return together(follows, deleted_twice, voucher_shown_twice, creates_or_replaces, has_a_version)


def faults():
    return together(order_and_stock, uploads_beside_a_write, mails_without_a_transaction)


main(globals())
