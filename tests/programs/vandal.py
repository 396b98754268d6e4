"""Changes the catalog and the documents in seeded ways, and sees whether they have been put back."""

import datetime
import os
import random
import sys
from pathlib import Path

from pymongo import MongoClient
from pymongo.errors import OperationFailure

client = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()
THEN = datetime.datetime(2026, 1, 1)
NAMES = ["plain", "names", "capped", "series", "view", "checked", "new"]


def everything():
    lines = []
    for database in sorted(set(client.list_database_names()) - {"admin", "config", "local"}):
        for info in sorted(client[database].list_collections(), key=lambda info: info["name"]):
            collection = client[database][info["name"]]
            if info["name"] != "acts" and not info["name"].startswith("system."):
                indexes = sorted(map(str, collection.list_indexes())) if info["type"] != "view" else []
                # The server keeps no order among the fields of a measurement.
                fields = sorted if info["type"] == "timeseries" else list
                documents = [fields(document.items()) for document in collection.find()]
                lines.append(f"{collection.full_name} {info['options']} {indexes} {documents}")
    return "\n".join(lines)


def setup():
    db.create_collection("names", collation={"locale": "en", "strength": 2})
    db.names.create_index("n", unique=True, collation={"locale": "simple"})
    db.create_collection("capped", capped=True, size=4096, max=4)
    db.create_collection("series", timeseries={"timeField": "at"})
    db.create_collection("checked", validator={"n": {"$exists": True}})
    db.create_collection("view", viewOn="plain", pipeline=[{"$match": {"n": 1}}])
    db.plain.create_index("at", expireAfterSeconds=60, partialFilterExpression={"n": {"$gt": 0}})
    for collection in [db.plain, db.names, db.capped, db.series, db.checked, client.other.plain]:
        collection.insert_many({"_id": n, "n": n, "at": THEN + datetime.timedelta(seconds=n)} for n in range(4))
    db.acts.insert_one({"_id": 1, "count": 0})
    Path("before").write_text(everything())


def change():
    with open("rounds", "a") as rounds:
        pick = random.Random(rounds.tell())
        rounds.write(".")
    changes = [
        lambda it: it.insert_one({"n": pick.randrange(10, 99), "at": THEN}),
        lambda it: it.update_many({}, {"$inc": {"n": 100}}),
        lambda it: it.delete_one({"n": pick.randrange(4)}),
        lambda it: it.drop(),
        lambda it: it.rename(pick.choice(NAMES), dropTarget=True),
        lambda it: it.create_index("x", sparse=pick.random() < 0.5),
        lambda it: it.drop_indexes(),
        lambda it: it.database.command("collMod", it.name, validator={"n": {"$lt": 1000}}),
        lambda it: it.database.command("collMod", it.name, index={"name": "at_1", "expireAfterSeconds": 5}),
        lambda it: it.database.command("collMod", it.name, index={"name": "n_1", "hidden": True}),
        lambda it: it.database.command("collMod", it.name, viewOn="names", pipeline=[]),
        lambda it: it.database.command("collMod", it.name, cappedMax=2),
        lambda it: it.database.command("create", it.name, viewOn="checked", pipeline=[]),
        lambda it: it.database.command("create", it.name, timeseries={"timeField": "at"}),
        lambda it: it.aggregate([{"$out": pick.choice(NAMES)}]),
        lambda it: pick.random() < 0.2 and client.drop_database("other"),
    ]
    for _ in range(pick.choice([10, 40])):
        try:
            pick.choice(changes)(client[pick.choice(["app", "app", "app", "other", "third"])][pick.choice(NAMES)])
        except OperationFailure:
            continue


def compare():
    if everything() != Path("before").read_text():
        sys.exit(f"not put back: {set(everything().splitlines()) ^ set(Path('before').read_text().splitlines())}")
    print(*["an act"] * db.acts.find_one()["count"], sep="\n")


def act():
    db.command("dbStats")
    db.acts.update_one({}, {"$inc": {"count": 1}})


globals()[sys.argv[1]]()
