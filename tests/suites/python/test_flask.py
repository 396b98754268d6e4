"""Flask's client inside an app context, and work that follows the answer."""

import os
import threading

import pytest
from flask import Flask, g
from pymongo import MongoClient

app = Flask(__name__)
database = MongoClient(os.environ["MONGODB_URI"]).get_default_database()


@app.get("/me")
def user():
    if "user" not in g:
        g.user = database.users.find_one()
    return g.user


@app.post("/spend")
def spend():
    database.users.update_one({}, {"$set": {"coins": user()["coins"] - 1}})
    return {}


@app.post("/as-the-admin")
def log():
    database.log.insert_one({"by": g.admin})
    return {}


@app.post("/later")
def count_later():
    def count():
        database.counts.update_one({}, {"$set": {"n": database.counts.find_one()["n"] + 1}})

    threading.Timer(0.05, count).start()
    return {}, 202


@pytest.fixture
def client():
    with app.app_context():
        yield app.test_client()


def test_the_user_is_read_once(client):
    database.users.insert_one({"_id": "ann", "coins": 9})
    assert client.get("/me").json["coins"] == 9
    assert client.post("/spend").status_code == 200


def test_the_context_has_a_login(client):
    g.admin = "bob"
    assert client.post("/as-the-admin").status_code == 200


def test_a_count_comes_after_the_answer(client):
    database.counts.insert_one({"n": 0})
    assert client.post("/later").status_code == 202
    for timer in threading.enumerate():
        if isinstance(timer, threading.Timer):
            timer.join()
