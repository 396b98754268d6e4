"""A checkout that stores the order's key in the transaction that pays it."""

import os
from typing import Any

from flask import Flask
from pymongo import MongoClient
from pymongo.client_session import ClientSession

client: MongoClient[dict[str, Any]] = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()
db.wallets.update_one({"_id": "ann"}, {"$setOnInsert": {"balance": 1000}}, upsert=True)
app = Flask(__name__)


@app.post("/pay/<order>")
def pay(order: str) -> str:
    def debit(session: ClientSession) -> None:
        if not db.paid.find_one({"_id": order}, session=session):
            db.paid.insert_one({"_id": order}, session=session)
            db.wallets.update_one({"_id": "ann"}, {"$inc": {"balance": -100}}, session=session)

    with client.start_session() as session:
        session.with_transaction(debit)
    return f"{order} is paid"


app.run(port=int(os.environ["PORT"]))
