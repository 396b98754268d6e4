"""Flask's client, in tests that do not go the same way twice, or that cannot be tried."""

import os
import time
from pathlib import Path

import pytest
from flask import Flask, request
from pymongo import MongoClient
from pymongo.errors import DuplicateKeyError

app = Flask(__name__)
app.testing = True
app.config["DATABASE"] = MongoClient(os.environ["MONGODB_URI"]).get_default_database()
TOKEN = "ZZ-a-token-of-the-tests-1"


@app.post("/<name>")
def count(name):
    counters = app.config["DATABASE"][name]
    if name == "changes" and is_a_rerun():
        return {}, 409
    if name != "exits":
        counters.update_one({"_id": TOKEN}, {"$inc": {"n": 1}}, upsert=True)
    elif not counters.find_one():
        try:
            counters.insert_one({"_id": 1})
        except DuplicateKeyError:
            os._exit(1)
    return {}


def is_a_rerun():
    return Path("ran").read_text() != "x"


def setup_module():
    with open("ran", "a") as ran:
        ran.write("x")


@pytest.mark.parametrize("name", ["changes", "vanishes", "exits", "keyed"])
def test_counts(name):
    if name == "vanishes" and is_a_rerun():
        pytest.skip()
    headers = {"Authorization": f"Bearer {TOKEN}"} | ({"Idempotency-Key": "1"} if name == "keyed" else {})
    assert app.test_client().post(f"/{name}", headers=headers).status_code == 200


@app.post("/session/new")
def log_in():
    return {"token": f"until-{time.time() + 1.5}"}


@app.post("/session/use")
def use_the_session():
    if float(request.authorization.token.removeprefix("until-")) < time.time():
        return {}, 401
    # The first token cannot outlast the clean runs.
    time.sleep(0.3)
    return count("sessions")


def test_a_token_that_runs_out_during_the_pause():
    token = app.test_client().post("/session/new").json["token"]
    assert app.test_client().post("/session/use", headers={"Authorization": f"Bearer {token}"}).status_code == 200


def test_the_users_own_settings_are_kept():
    import sitecustomize

    assert sitecustomize.IS_THE_USERS


def test_that_fails():
    pytest.fail("as it does without lab")


def test_with_a_mock(monkeypatch):
    import mongomock

    monkeypatch.setitem(app.config, "DATABASE", mongomock.MongoClient().app)
    assert app.test_client().post("/mocked").status_code == 200
