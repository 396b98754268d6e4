"""Runs a program of kinds.py on three members, with the real thing in place of a fault, and prints what it left."""

import os
import runpy
import signal
import sys
import time
from pathlib import Path

from pymongo import MongoClient
from pymongo.errors import PyMongoError

THING = sys.argv[1]
cluster = MongoClient(os.environ["MONGODB_URI"])
hello = cluster.admin.command("hello")
primary = hello["primary"]
first, second = sorted(set(hello["hosts"]) - {primary})


def member(host):
    return MongoClient(host, directConnection=True).admin


def until_it_works(action):
    while True:
        try:
            return action()
        except PyMongoError:
            time.sleep(0.1)


def replicate(host, is_on):
    reply = member(host).command("configureFailPoint", "stopReplProducer", mode="off" if is_on else "alwaysOn")
    return reply["count"]


def stop_replicating(*hosts):
    counts = [replicate(host, False) for host in hosts]
    cluster.other.get_collection("noise").database.command("insert", "noise", documents=[{}], writeConcern={"w": 1})
    for host, count in zip(hosts, counts, strict=True):
        member(host).command("waitForFailPoint", "stopReplProducer", timesEntered=count + 1, maxTimeMS=60_000)


def kill_the_primary():
    os.kill(member(primary).command("serverStatus")["pid"], signal.SIGKILL)


def elect():
    until_it_works(lambda: member(first).command("replSetStepUp"))
    until_it_works(lambda: db.other.insert_one({}))


# No member stands for election by itself, and only the first secondary answers reads.
config = cluster.admin.command("replSetGetConfig")["config"]
config["version"] += 1
config["settings"]["electionTimeoutMillis"] = 600_000
next(it for it in config["members"] if it["host"] == second).update(hidden=True, priority=0)
until_it_works(lambda: cluster.admin.command("replSetReconfig", config))
while second in member(first).command("hello")["hosts"]:
    time.sleep(0.1)

os.environ["MONGODB_URI"] = (
    f"mongodb://{primary},{first}/app?replicaSet={hello['setName']}&serverSelectionTimeoutMS=2000"
)
sys.argv[1:] = ["setup"]
kinds = runpy.run_path(str(Path(__file__).with_name("kinds.py")))["setup"].__globals__
db, atomically = kinds["db"], kinds["atomically"]
db.command("insert", "other", documents=[{}], writeConcern={"w": 3})

if THING == "failed_limit":
    kill_the_primary()
    kinds["atomically"] = lambda body: (elect(), atomically(body))
    kinds[THING]()
elif THING == "stale_secondary":
    member(second).command("replSetSyncFrom", primary)
    member(first).command("configureFailPoint", "rsSyncApplyStop", mode="alwaysOn")
    member(first).command("waitForFailPoint", "rsSyncApplyStop", timesEntered=1, maxTimeMS=60_000)
    kinds[THING]()
else:
    stop_replicating(first, second)
    kinds[THING]()
    kill_the_primary()
    for host in first, second:
        replicate(host, True)
    elect()
print(f"balance is {kinds['balance']()}, and the orders are {list(db.orders.find())}")
