"""Provokes errors on a replica set. Prints each as JSON: its code, PyMongo's text, and the server's message alone."""

import json
import sys

from bson import Int64
from pymongo import CursorType, MongoClient
from pymongo.errors import OperationFailure, PyMongoError

client = MongoClient(sys.argv[1])
db = client.provoked_errors
db.c.insert_many({"_id": n} for n in range(6))
WRITE = {"update": "c", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}}]}
READ = {"find": "c"}


def send(session, number, command, database=db, **more):
    """By hand, since the driver would refuse most of these mistakes before the server saw them.

    A session from the driver's pool has used its first few numbers.
    """
    return database.command({**command, "txnNumber": Int64(100 + number), "autocommit": False, **more}, session=session)


def show(provoke):
    try:
        provoke()
    except PyMongoError as error:
        message = error.details["errmsg"] if isinstance(error, OperationFailure) else str(error)
        print(json.dumps([getattr(error, "code", None), f"{type(error).__name__}: {error}", message]))


show(lambda: db.c.insert_one({"_id": 1}))
with client.start_session() as one, client.start_session() as other:
    send(one, 2, WRITE, startTransaction=True)
    show(lambda: send(other, 1, WRITE, startTransaction=True))
    show(lambda: send(other, 1, READ))
    show(lambda: send(other, 2, READ))
    show(lambda: send(one, 1, READ, startTransaction=True))
    show(lambda: send(one, 2, READ, startTransaction=True))
    send(one, 3, WRITE, startTransaction=True)
    send(one, 3, {"commitTransaction": 1}, client.admin)
    show(lambda: send(one, 3, READ))
    show(lambda: send(one, 4, {"count": "c"}, startTransaction=True))
    show(lambda: send(one, 5, WRITE, startTransaction=True, writeConcern={"w": 1}))
show(lambda: db.c.find_one({"$where": "sleep(1000) || true"}, max_time_ms=10))
show(lambda: MongoClient(sys.argv[1], replicaSet="another", serverSelectionTimeoutMS=1).admin.command("ping"))
show(lambda: db.c.find_one(session=one))
slow = {"$where": "sleep(500) || true"}
show(lambda: MongoClient(sys.argv[1], socketTimeoutMS=50, retryReads=False)[db.name].c.find_one(slow))
narrow = MongoClient(sys.argv[1], maxPoolSize=1, waitQueueTimeoutMS=10)[db.name]
held = narrow.c.find(cursor_type=CursorType.EXHAUST, batch_size=2)
next(held)
show(narrow.c.find_one)
with client.start_session() as session:
    send(session, 8, READ, startTransaction=True)
    show(lambda: send(session, 8, {"aggregate": "c", "pipeline": [{"$out": "d"}], "cursor": {}}))
    show(lambda: send(session, 9, READ, startTransaction=True, readConcern={"level": "linearizable"}))
client.drop_database(db)
