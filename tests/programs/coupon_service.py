"""A service that can redeem a coupon twice. Its argument names what hides that from a search."""

import os
import sys
import threading
import time

from flask import Flask
from pymongo import MongoClient

client = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()
app = Flask(__name__)


def transact(work):
    with client.start_session() as session:
        session.with_transaction(work)


@app.post("/pay/<key>")
def pay(key):
    has_read = threading.Event()

    def redeem(session):
        is_used = db.uses.find_one({"key": key}, session=session)
        has_read.set()
        if not is_used:
            db.uses.insert_one({"key": key}, session=session)

    if sys.argv[1] == "replies-early":
        threading.Thread(target=transact, args=[redeem]).start()
        has_read.wait()
    else:
        transact(redeem)
    return "paid"


def poll():
    while True:
        transact(lambda session: db.uses.find_one({"key": "none"}, session=session))
        time.sleep(0.02)


db.uses.create_index("key")
if sys.argv[1] == "polls-alike":
    threading.Thread(target=poll, daemon=True).start()
app.run(port=int(os.environ["PORT"]))
