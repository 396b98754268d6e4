"""Pays in a transaction. Its connection string is in the file `address` if there is one."""

import os
from pathlib import Path

from pymongo import MongoClient

address = Path("address")
client = MongoClient(address.read_text() if address.exists() else os.environ["MONGODB_URI"])
with client.start_session() as session:
    session.with_transaction(lambda _: client.shop.payments.insert_one({"_id": 42}, session=session))
