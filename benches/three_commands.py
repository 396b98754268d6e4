"""A service whose one request sends three commands."""

import os
from typing import Any

from flask import Flask
from pymongo import MongoClient

client: MongoClient[dict[str, Any]] = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()
db.wallets.replace_one({"_id": "ann"}, {"balance": 1000}, upsert=True)
app = Flask(__name__)


@app.post("/")
def pay() -> str:
    db.wallets.find_one({"_id": "ann"})
    db.wallets.update_one({"_id": "ann"}, {"$inc": {"balance": -100}})
    db.wallets.update_one({"_id": "ann"}, {"$inc": {"payments": 1}})
    return "paid"


app.run(port=int(os.environ["PORT"]))
