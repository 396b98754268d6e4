"""A checkout service on Flask. Its argument names the flaw to plant, if any."""

import datetime
import os
import sys
import threading
import time

from flask import Flask
from pymongo import MongoClient
from pymongo.errors import DuplicateKeyError, PyMongoError

FLAW = sys.argv[1] if len(sys.argv) > 1 else ""
client = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()
app = Flask(__name__)
has_relayed = threading.Event()


def provider(key):
    """A stand-in for a payment provider, which drops a repeat of a key."""
    with open("provider.log", "a+") as log:
        log.seek(0)
        if key is None or f"{key}\n" not in log:
            log.write(f"{key}\n")


@app.post("/pay/<key>")
def pay(key):
    cart = {"total": 100}
    payment = {"key": key, "at": datetime.datetime.now(datetime.UTC)}

    def work(session):
        if FLAW == "amount":
            cart["total"] += 20
        if FLAW != "key-outside":
            if db.payments.find_one({"key": key}, session=session):
                return
            db.payments.insert_one(dict(payment), session=session)
        if FLAW == "provider":
            provider(None)
        else:
            db.outbox.insert_one({"key": key, "state": "new"}, session=session)
        # Without the unique index, a write to the wallet would still make two payments conflict.
        if FLAW != "no-index" and FLAW != "only-index":
            db.wallets.update_one(
                {"_id": "ann"}, {"$inc": {"balance": -cart["total"]}}, session=None if FLAW == "session" else session
            )

    try:
        if FLAW == "key-outside":
            db.payments.insert_one(payment)
        with client.start_session() as session:
            session.with_transaction(work)
    except DuplicateKeyError:
        pass
    if FLAW == "only-index" and not has_relayed.is_set():
        # The first reply comes only after the relay's work, as it may on a busy machine.
        has_relayed.wait(0.5)
        has_relayed.set()
    return "paid"


def relay():
    while True:
        time.sleep(0.05)
        try:
            db.outbox.update_many({"state": "stuck"}, {"$set": {"state": "new"}})
            if message := db.outbox.find_one({"state": "new"}):
                provider(f"{message['key']} {message['_id']}")
                db.outbox.update_one({"_id": message["_id"]}, {"$set": {"state": "sent"}})
                has_relayed.set()
        except PyMongoError as error:
            print("the relay will try again:", error)


db.payments.create_index("key", unique=FLAW != "no-index")
db.outbox.create_index("state")
db.wallets.update_one({"_id": "ann"}, {"$setOnInsert": {"balance": 1000}}, upsert=True)
threading.Thread(target=relay, daemon=True).start()
app.run(port=int(os.environ["PORT"]))
