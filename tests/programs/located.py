"""python3 located.py DRIVER. The comment on a line names the command that it sends."""

import asyncio
import os
import sys

import pymongo

URI = os.environ["MONGODB_URI"]


def on_pymongo():
    client = pymongo.MongoClient(URI)
    db = client.app

    def in_one(session):
        db.entries.insert_one({"amount": 2}, session=session)  # entries.insertOne

    db.wallets.insert_one({"balance": 9})  # wallets.insertOne
    db.wallets.find_one()  # wallets.findOne
    db.wallets.update_one({}, {"$inc": {"balance": -1}})  # wallets.updateOne
    with client.start_session() as session:
        session.with_transaction(in_one)  # commit
    db.entries.delete_many({})  # entries.deleteMany


async def on_motor():
    from motor.motor_asyncio import AsyncIOMotorClient

    client = AsyncIOMotorClient(URI)
    db = client.app

    async def in_one(session):
        await db.entries.insert_one({"amount": 2}, session=session)  # entries.insertOne

    await db.wallets.insert_one({"balance": 9})  # wallets.insertOne
    await db.wallets.find_one()  # wallets.findOne
    await db.wallets.update_one({}, {"$inc": {"balance": -1}})  # wallets.updateOne
    async with await client.start_session() as session:
        await session.with_transaction(in_one)  # commit
    await db.entries.delete_many({})  # entries.deleteMany


async def on_beanie():
    from beanie import Document, init_beanie

    class Wallet(Document):
        balance: int

    async def in_one(session):
        await Wallet.find_one(session=session).update({"$inc": {"balance": -1}}, session=session)  # Wallet.updateOne

    client = pymongo.AsyncMongoClient(URI)
    await init_beanie(client.app, document_models=[Wallet], skip_indexes=True)  # listCollections
    await Wallet(balance=9).create()  # Wallet.insertOne
    wallet = await Wallet.find_one()  # Wallet.findOne
    wallet.balance -= 1
    await wallet.save()  # Wallet.findAndModify
    await asyncio.gather(Wallet.count())  # near Wallet.countDocuments
    async with client.start_session() as session:
        await session.with_transaction(in_one)  # commit


if work := globals()[f"on_{sys.argv[1]}"]():
    asyncio.run(work)
