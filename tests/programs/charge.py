"""A charge on PyMongo, done in the way that the first argument names."""

import contextlib
import os
import sys
import time
import uuid

from pymongo import MongoClient
from pymongo.errors import PyMongoError

client = MongoClient(os.environ.get("SHOP_DB") or os.environ["MONGODB_URI"])
db = client.get_default_database()
session = client.start_session()


def charge(key):
    with session.start_transaction():
        if not db.charges.find_one({"_id": key}, session=session):
            db.charges.insert_one({"_id": key}, session=session)


def rerun(key, on_error=lambda: None):
    for _ in range(50):
        try:
            return charge(key())
        except PyMongoError:
            on_error()
    sys.exit(1)


way = sys.argv[1]
if way == "stable-key":
    rerun(lambda: "order 42")
elif way == "fresh-key":
    rerun(lambda: str(uuid.uuid4()))
elif way == "swallow":
    with contextlib.suppress(PyMongoError):
        charge("order 42")
elif way == "log-tries":
    rerun(lambda: "order 42", lambda: db.tries.insert_one({}))
elif way == "hang":
    rerun(lambda: "order 42", lambda: time.sleep(600))
elif way == "bare-write":
    assert db.wallets.update_one({"_id": "ann"}, {"$inc": {"balance": -1}}).matched_count == 1
elif way == "no-retry":
    charge("order 42")
elif way == "only-twice":
    with open("runs", "a") as runs:
        if runs.tell() < 2:
            charge("order 42")
        runs.write(".")
elif way == "noisy":
    print("first", "x" * 20_000_000, "last")
    rerun(lambda: "order 42")
elif way == "seed":
    db.wallets.insert_one({"_id": "ann", "balance": 100})
elif way == "erratic":
    db[f"c{os.getpid()}"].insert_one({})
