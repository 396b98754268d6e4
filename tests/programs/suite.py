"""A test suite whose fixture wipes and fills a database with a random name."""

import os
import uuid

import pytest
from pymongo import MongoClient

client = MongoClient(os.environ["MONGODB_URI"])


@pytest.fixture
def wallets():
    wallets = client[f"test_{uuid.uuid4().hex}"].wallets
    wallets.delete_many({})
    wallets.insert_one({"_id": "ann", "balance": 100})
    return wallets


def debit(wallets, session):
    wallets.update_one({"_id": "ann"}, {"$inc": {"balance": -10}}, session=session)


def test_with_the_helper(wallets):
    with client.start_session() as session:
        session.with_transaction(lambda session: debit(wallets, session))
    assert wallets.find_one()["balance"] == 90


def test_with_no_retry(wallets):
    with client.start_session() as session, session.start_transaction():
        debit(wallets, session)
    assert wallets.find_one()["balance"] == 90
