"""A service that prints, stores and tells every secret that it meets. It loses an update, and repeats a debit."""

import os
import sys

from flask import Flask, request
from pymongo import MongoClient
from pymongo.errors import PyMongoError

db = MongoClient(os.environ["MONGODB_URI"]).get_default_database()
db.wallets.replace_one({"_id": "ann"}, {"secret": "hush-in-a-document", "balance": 1000}, upsert=True)
app = Flask(__name__)


@app.post("/pay")
def pay():
    print(
        request.headers, request.form, request.url, sys.argv, *map(os.getenv, ["STRIPE_KEY", "DEPLOY_TOKEN", "CACHE"])
    )
    for _ in range(2):
        wallet = db.wallets.find_one({"secret": "hush-in-a-document"})
        change = {
            "password": request.form["password"],
            "token": "hush-in-a-command",
            "balance": wallet["balance"] - 100,
        }
        try:
            db.wallets.update_one({"_id": "ann"}, {"$set": change})
            break
        except PyMongoError:
            print(wallet, change)
    return {"access_token": "hush-in-an-answer"}, {"Set-Cookie": "sid=hush-new-cookie"}


app.run(port=int(os.environ["PORT"]))
