"""The connection and the two ways to retry that `cases.py`, `kinds.py` and `remedies.py` share."""

import os
import sys

from pymongo import MongoClient
from pymongo.errors import PyMongoError

client = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()


def atomically(body):
    with client.start_session() as session:
        return session.with_transaction(body)


def insist(action):
    for _ in range(5):
        try:
            return action()
        except PyMongoError:
            continue
    sys.exit(1)
