"""httpx's ASGITransport, with Beanie and PyMongo's async client. Each test has a database with a random name."""

import asyncio
import os
import secrets
from unittest.mock import Mock

import pytest
import pytest_asyncio
from beanie import Document, PydanticObjectId, init_beanie
from fastapi import FastAPI
from httpx import ASGITransport, AsyncClient
from pymongo import AsyncMongoClient, MongoClient

app = FastAPI()
TESTS_OWN_PROCESS = os.getpid()


class Cart(Document):
    total: int = 0

    class Settings:
        name = "carts"


@app.post("/carts")
async def create():
    return {"id": str((await Cart().insert()).id)}


@app.put("/carts/{id}")
async def edit(id: PydanticObjectId):
    if cart := await Cart.get(id):
        cart.total = 30
        await cart.save()


@app.delete("/carts/{id}")
async def delete(id: PydanticObjectId):
    await Cart.find(Cart.id == id).delete()


def refuse_a_fork():
    """As a request does that needs one of the test's threads or sockets. It is then served in place."""
    assert os.getpid() == TESTS_OWN_PROCESS


@app.post("/stock")
async def restock():
    refuse_a_fork()
    stock = app.state.database.stock
    await stock.update_one({}, {"$set": {"n": (await stock.find_one())["n"] + app.state.amount()}})


@app.post("/blocking")
async def restock_with_a_blocking_driver():
    refuse_a_fork()
    shelves = app.state.blocking.shelves
    shelves.update_one({}, {"$set": {"n": shelves.find_one()["n"] + 1}})


@pytest_asyncio.fixture
async def client():
    name = f"test_{secrets.token_hex(6)}"
    async with AsyncMongoClient(os.environ["MONGODB_URI"]) as mongo:
        app.state.database = mongo[name]
        app.state.blocking = MongoClient(os.environ["MONGODB_URI"])[name]
        await init_beanie(mongo[name], document_models=[Cart])
        yield AsyncClient(transport=ASGITransport(app), base_url="http://test")
        await mongo.drop_database(name)


@pytest.mark.asyncio
async def test_a_cart_is_edited(client):
    cart = (await client.post("/carts")).json()["id"]
    assert (await asyncio.wait_for(client.put(f"/carts/{cart}"), 2)).is_success


@pytest.mark.asyncio
async def test_a_cart_is_deleted(client):
    cart = (await client.post("/carts")).json()["id"]
    assert (await client.delete(f"/carts/{cart}")).is_success


@pytest.mark.asyncio
@pytest.mark.timeout(3, method="thread")
async def test_stock_comes_in(client):
    await app.state.database.stock.insert_one({"n": 0})
    await app.state.database.shelves.insert_one({"n": 0})
    app.state.amount = Mock(side_effect=[5])
    assert (await client.post("/stock")).is_success
    app.state.amount.assert_called_once()
    assert (await client.post("/blocking")).is_success
