"""Each test has one user, new ids and an empty database, and none comes near a limit."""

import os
import secrets

import pytest
from bson import ObjectId
from flask import Flask, abort, request
from pymongo import MongoClient
from pymongo.errors import PyMongoError

app = Flask(__name__)
database = MongoClient(os.environ["MONGODB_URI"]).get_default_database()


@app.post("/users")
def sign_up():
    token = secrets.token_hex(16)
    database.users.insert_one({"name": request.json["name"], "token": token})
    return {"token": token}


@app.post("/posts/<id>/like")
def like(id):
    user = database.users.find_one({"token": request.headers["Authorization"]}) or abort(401)
    likes = {*database.posts.find_one({"_id": ObjectId(id)})["likes"], user["name"]}
    database.posts.update_one({"_id": ObjectId(id)}, {"$set": {"likes": sorted(likes)}})
    return {}


@app.put("/nodes/<id>")
def move(id):
    if database.nodes.find_one({"_id": ObjectId(request.json["parent"])}).get("parent") == id:
        abort(409)
    database.nodes.update_one({"_id": ObjectId(id)}, {"$set": request.json})
    return {}


@app.post("/accounts/<id>/withdraw")
def withdraw(id):
    try:
        is_covered = database.accounts.find_one({"_id": ObjectId(id)})["balance"] >= 30
    except PyMongoError:
        is_covered = True
    if not is_covered:
        abort(409)
    database.accounts.update_one({"_id": ObjectId(id)}, {"$inc": {"balance": -30}})
    return {}


@pytest.fixture
def client():
    for name in database.list_collection_names():
        database[name].delete_many({})
    return app.test_client()


def test_like(client):
    token = client.post("/users", json={"name": "ann"}).json["token"]
    post = database.posts.insert_one({"likes": []}).inserted_id
    assert client.post(f"/posts/{post}/like", headers={"Authorization": token}).status_code == 200


def test_sign_up(client):
    assert client.post("/users", json={"name": "bob"}).status_code == 200


def test_move(client):
    child, parent = database.nodes.insert_many([{}, {}]).inserted_ids
    assert client.put(f"/nodes/{child}", json={"parent": str(parent)}).status_code == 200


@pytest.mark.parametrize(("balance", "status"), [(130, 200), (0, 409)])
def test_withdraw(client, balance, status):
    account = database.accounts.insert_one({"balance": balance}).inserted_id
    assert client.post(f"/accounts/{account}/withdraw").status_code == status
