"""A service with what real ones have: logins, signed tokens, forms, redirects, a cache, a long poll and metrics."""

import hashlib
import os
import sys
import time
import uuid

from flask import Flask, abort, redirect, request, session
from itsdangerous import URLSafeTimedSerializer
from pymongo import MongoClient

db = MongoClient(os.environ["MONGODB_URI"]).get_default_database()
app = Flask(__name__)
app.secret_key = "the same in every copy"
signer, in_memory, cache = URLSafeTimedSerializer(app.secret_key), set(), {}


@app.before_request
def count():
    if "metrics" in sys.argv and request.method == "POST":
        seen = db.metrics.find_one() or {"count": 0}
        db.metrics.update_one({"_id": 1}, {"$set": {"count": seen["count"] + 1}}, upsert=True)


def user():
    bearer = request.headers.get("Authorization", "").removeprefix("Bearer ")
    return signer.loads(bearer, max_age=3600) if bearer else session.get("user") or abort(401)


@app.get("/health")
def health():
    return "ok"


@app.post("/login")
def login():
    hashed = hashlib.scrypt(request.form["password"].encode(), salt=os.urandom(8), n=1024, r=8, p=1).hex()
    db.users.update_one({"_id": request.form["name"]}, {"$setOnInsert": {"hash": hashed}}, upsert=True)
    session["user"] = request.form["name"]
    return {"token": signer.dumps(request.form["name"])}


@app.post("/posts")
def add_post():
    if "limits" not in cache:
        cache["limits"] = db.settings.find_one()
    post = {"_id": uuid.uuid4().hex, "by": user(), "text": request.form["text"], "views": 0}
    return redirect(f"/posts/{db.posts.insert_one(post).inserted_id}")


@app.get("/posts/<id>")
def show_post(id):
    post = db.posts.find_one({"_id": id}) or abort(404)
    db.posts.update_one({"_id": id}, {"$set": {"views": post["views"] + 1}})
    return post["text"]


@app.post("/tickets")
def ticket():
    in_memory.add(token := uuid.uuid4().hex)
    return {"token": token}


@app.post("/votes")
def vote():
    request.json["token"].lower() in in_memory or abort(401)
    db.votes.insert_one({})
    return "ok"


@app.post("/tips")
def tip():
    db.tips.update_one({"_id": 1}, {"$inc": {"total": 5}}, upsert=True)
    return "ok"


@app.post("/rooms/<int:size>/seats")
def take_a_seat(size):
    """A guest who gives a name gets one seat at most."""
    guest = request.form.get("name") or uuid.uuid4().hex
    if db.seats.count_documents({"room": size, "_id": {"$ne": guest}}) >= size:
        abort(409)
    db.seats.update_one({"_id": guest}, {"$setOnInsert": {"room": size}}, upsert=True)
    return "ok"


@app.delete("/seats/<guest>")
def leave(guest):
    """Somebody must stay."""
    if len(db.seats.distinct("_id")) < 2:
        abort(409)
    db.seats.delete_one({"_id": guest})
    return "ok"


@app.get("/wait")
def wait():
    while not db.tips.find_one():
        time.sleep(0.2)
    return "tipped"


app.run(port=int(os.environ["PORT"]))
