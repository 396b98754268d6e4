"""A flawed program for each remedy. With the argument `fixed`, it follows the remedy.

lab app --setup 'python3 remedies.py setup' -- python3 remedies.py NAME [fixed]
"""

import datetime
import os
import sys
import time
import uuid

from common import atomically, client, db, insist
from pymongo import ReadPreference, WriteConcern
from pymongo.errors import DuplicateKeyError, PyMongoError

FIXED = "fixed" in sys.argv
IS_FIRST = os.environ.get("LAB_ACTOR") == "1"
ANN = {"_id": "ann"}


def once(body):
    with client.start_session() as session, session.start_transaction():
        body(session)


def swallow(action):
    try:
        action()
    except PyMongoError:
        pass


def debit(session=None, amount=100):
    db.wallets.update_one(ANN, {"$inc": {"balance": -amount}}, session=session)


def keyed_debit():
    db.wallets.update_one(ANN | {"applied": {"$ne": 7}}, {"$inc": {"balance": -100}, "$push": {"applied": 7}})


def keyed(session):
    if not db.orders.find_one({"_id": 7}, session=session):
        db.orders.insert_one({"_id": 7}, session=session)
        debit(session)


def send_mail(key):
    """The other side drops a repeat of a key."""
    with open("mail.log", "a+") as mail:
        mail.seek(0)
        if f"{key}\n" not in mail:
            mail.write(f"{key}\n")


def setup():
    db.wallets.insert_many([ANN | {"balance": 1000}, {"_id": "bob", "balance": 1000}])
    db.posts.insert_one({"_id": 1, "likes": 0})
    db.seats.insert_one({"_id": 1, "left": 1})
    db.guests.insert_one({"room": 1})
    for name in ["orders", "likes", "comments"]:
        db.create_collection(name)
    db.users.create_index("name", unique=FIXED)


def commit_run_again():
    atomically(debit) if FIXED else insist(lambda: once(debit))


def write_outside_transaction():
    atomically(lambda session: (db.orders.insert_one({"_id": 1}, session=session), debit(session if FIXED else None)))


def insert_repeated():
    def insert():
        try:
            db.orders.insert_one({"_id": 7} if FIXED else {"total": 100})
        except DuplicateKeyError:
            pass

    insist(insert)


def update_repeated():
    atomically(debit) if FIXED else insist(debit)


def effect_repeated():
    def pay(session):
        if not FIXED:
            send_mail(uuid.uuid4())
        debit(session)

    atomically(pay)
    if FIXED:
        send_mail(uuid.uuid4())


def effect_missed():
    is_new = db.orders.update_one({"_id": 7}, {"$setOnInsert": {"key": uuid.uuid4().hex}}, upsert=True).upserted_id
    order = db.orders.find_one()
    if not order.get("sent") if FIXED else is_new:
        send_mail(order["key"])
        if FIXED:
            db.orders.update_one({}, {"$set": {"sent": True}})


def no_key():
    atomically(keyed if FIXED else debit)


def no_key_no_transaction():
    keyed_debit() if FIXED else debit()


def key_stored_apart():
    atomically(keyed) if FIXED else keyed(None)


def statement_error_swallowed():
    atomically(debit) if FIXED else swallow(lambda: once(debit))


def commit_error_swallowed():
    statement_error_swallowed()


def write_error_swallowed():
    debit() if FIXED else swallow(debit)


def state_kept_across_retries():
    cart = {"total": 100}

    def pay(session):
        own = dict(cart) if FIXED else cart
        own["total"] += 20
        debit(session, own["total"])

    atomically(pay)


def unknown_taken_for_failure():
    status = "paid"
    try:
        atomically(debit) if FIXED else once(debit)
    except PyMongoError:
        status = "failed"
    db.orders.update_one({"_id": 1}, {"$set": {"status": status}}, upsert=True)


def no_retry():
    atomically(debit) if FIXED else once(debit)


def never_ends():
    try:
        once(debit)
    except PyMongoError:
        while not FIXED and not db.orders.find_one({"_id": "never"}):
            time.sleep(0.01)
        sys.exit(1)


def read_error_swallowed():
    try:
        limit = db.wallets.find_one(ANN)["balance"] // 10
    except PyMongoError:
        limit = sys.exit(1) if FIXED else 500
    debit(amount=limit)


def read_from_secondary():
    atomically(debit)
    time.sleep(0.1)
    preference = ReadPreference.PRIMARY if FIXED else ReadPreference.SECONDARY_PREFERRED
    left = db.wallets.with_options(read_preference=preference).find_one(ANN)["balance"]
    db.orders.insert_one({"_id": 1, "left": left})


def below_majority():
    db.orders.with_options(write_concern=WriteConcern(w="majority" if FIXED else 1)).insert_one({"_id": 1})


def writes_apart():
    def place(session):
        db.orders.insert_one({"_id": 7}, session=session)
        debit(session)

    atomically(place) if FIXED else place(None)


def duplicate_key_swallowed():
    while True:
        try:
            return db.orders.insert_one({"_id": db.orders.count_documents({}) + 1})
        except DuplicateKeyError:
            if not FIXED:
                return None


def duplicate_key_uncaught():
    try:
        return 409 if db.orders.find_one({"_id": 7}) else db.orders.insert_one({"_id": 7}) and 200
    except DuplicateKeyError:
        return 409 if FIXED else 500


def deleted_meanwhile():
    if not db.posts.find_one({"_id": 1}):
        return 404
    return 200 if db.posts.delete_one({"_id": 1}).deleted_count else 404 if FIXED else 500


def no_unique_index():
    try:
        db.users.find_one({"name": "ann"}) or db.users.insert_one({"name": "ann"})
    except DuplicateKeyError:
        pass


def limit_by_count():
    def book(session):
        if db.seats.update_one({"_id": 1, "left": {"$gt": 0}}, {"$inc": {"left": -1}}, session=session).matched_count:
            db.guests.insert_one({"room": 1}, session=session)

    if FIXED:
        atomically(book)
    elif db.guests.count_documents({"room": 1}) < 2:
        db.guests.insert_one({"room": 1})


def written_back_whole():
    wallet, change = db.wallets.find_one(ANN), {"a" if IS_FIRST else "b": 1}
    db.wallets.update_one(ANN, {"$set": change}) if FIXED else db.wallets.replace_one(ANN, wallet | change)


def stale_value():
    debit() if FIXED else db.wallets.update_one(ANN, {"$set": {"balance": db.wallets.find_one(ANN)["balance"] - 100}})


def condition_not_in_filter():
    if db.seats.find_one()["left"] > 0:
        db.seats.update_one({"_id": 1} | ({"left": {"$gt": 0}} if FIXED else {}), {"$inc": {"left": -1}})


def read_outside_transaction():
    early = None if FIXED else db.wallets.find_one(ANN)

    def pay(session):
        wallet = early or db.wallets.find_one(ANN, session=session)
        db.wallets.update_one(ANN, {"$set": {"balance": wallet["balance"] - 100}}, session=session)

    atomically(pay)


def counter_beside_items():
    def like(session):
        if not db.likes.find_one(ANN, session=session):
            added = db.likes.update_one(ANN, {"$setOnInsert": {"post": 1}}, upsert=True, session=session).upserted_id
            db.posts.update_one({"_id": 1}, {"$inc": {"likes": 1 if added or not FIXED else 0}}, session=session)

    atomically(like) if FIXED else like(None)


def parent_deleted():
    def comment(session):
        if db.posts.find_one({"_id": 1}, session=session):
            if FIXED:
                db.posts.update_one({"_id": 1}, {"$inc": {"version": 1}}, session=session)
            db.comments.insert_one({"_id": "c", "post": 1}, session=session)

    def delete(session):
        db.posts.delete_one({"_id": 1}, session=session)
        db.comments.delete_many({"post": 1}, session=session)

    body = comment if IS_FIRST else delete
    atomically(body) if FIXED else body(None)


def upsert_after_delete():
    if not IS_FIRST:
        db.posts.delete_one({"_id": 1})
    elif db.posts.find_one({"_id": 1}):
        db.posts.update_one({"_id": 1}, {"$set": {"title": "new"}}, upsert=not FIXED)


def write_skew():
    def withdraw(session):
        if sum(wallet["balance"] for wallet in db.wallets.find(session=session)) >= 1500:
            db.wallets.update_one({"_id": "ann" if IS_FIRST else "bob"}, {"$inc": {"balance": -1500}}, session=session)
            if FIXED:
                db.posts.update_one({"_id": 1}, {"$inc": {"version": 1}}, session=session)

    atomically(withdraw)


def lease_not_fenced():
    me, now = uuid.uuid4().hex, datetime.datetime.now(datetime.UTC)
    is_free = {"done": None, "until": {"$not": {"$gt": now}}}
    if not db.seats.find_one_and_update(is_free, {"$set": {"owner": me, "until": now + datetime.timedelta(minutes=9)}}):
        return

    def finish(session):
        if db.seats.update_one({"owner": me} if FIXED else {}, {"$set": {"done": True}}, session=session).matched_count:
            debit(session)

    atomically(finish)


def deadlock():
    names = ["ann", "bob"] if IS_FIRST or FIXED else ["bob", "ann"]
    for name in names:
        while not db.wallets.update_one({"_id": name, "locked": None}, {"$set": {"locked": 1}}).matched_count:
            pass
    debit()
    db.wallets.update_many({}, {"$unset": {"locked": 1}})


def serve():
    from http.server import BaseHTTPRequestHandler, HTTPServer

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            status = globals()[sys.argv[2].replace("-", "_")]()
            self.send_response(status if isinstance(status, int) else 200)
            self.end_headers()

    HTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()


globals()[sys.argv[1].replace("-", "_")]()
