"""Charges a customer once. The driver's helper knows when to send only the commit again."""

import os

from pymongo import MongoClient

client: MongoClient[dict[str, object]] = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()

with client.start_session() as session:
    session.with_transaction(lambda s: db.charges.insert_one({"order": 42, "amount": 100}, session=s))
