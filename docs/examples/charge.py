"""Charges a customer, and tries again if anything goes wrong. It can charge twice."""

import os
import sys

from pymongo import MongoClient
from pymongo.errors import PyMongoError

client: MongoClient[dict[str, object]] = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()

with client.start_session() as session:
    for _ in range(3):
        try:
            with session.start_transaction():
                db.charges.insert_one({"order": 42, "amount": 100}, session=session)
            break
        except PyMongoError as error:
            print("trying again:", error)
    else:
        sys.exit("the charge failed")
