"""Small programs and services, each of which stands for a kind of bug that is easy to miss or to see wrongly.

lab app --setup 'python3 kinds.py setup' -- python3 kinds.py NAME
lab app --setup 'python3 kinds.py setup' --serve 'python3 kinds.py serve NAME' -- curl -fsS -X POST 127.0.0.1:{port}
"""

import contextlib
import datetime
import fcntl
import json
import os
import random
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from common import atomically, client, db, insist
from pymongo import InsertOne, MongoClient, ReadPreference, WriteConcern
from pymongo.errors import DuplicateKeyError, PyMongoError, WTimeoutError

MONTH = datetime.timedelta(days=30)
LEASE = datetime.timedelta(minutes=10)
remembered = {}


def balance(session=None):
    return db.wallets.find_one({"_id": "ann"}, session=session)["balance"]


def change(update, session=None):
    return db.wallets.update_one({"_id": "ann"}, update, session=session)


def debit(amount, session=None):
    change({"$inc": {"balance": -amount}}, session)


def now():
    return datetime.datetime.now(datetime.UTC)


def setup():
    db.wallets.insert_one({"_id": "ann", "balance": 1000, "pin": "hash of the old one"})
    db.jobs.insert_one({"_id": "payout", "done": False, "until": now() - MONTH})
    db.counters.insert_one({"_id": "invoice", "last": 0})
    db.steps.insert_many({"_id": number, "done": 0} for number in range(4))
    for name in ["orders", "lines", "keys"]:
        db.create_collection(name)


# Harm


def own_variable():
    """Takes its connection string from another variable."""
    MongoClient(os.environ["DATABASE_URL"]).get_default_database().wallets.update_one(
        {"_id": "ann"}, {"$set": {"paid": True}}, upsert=True
    )


# What varies by itself


def dangling():
    """The line keeps the order id of the first attempt."""
    line = {}

    def place(session):
        order = db.orders.insert_one({"total": 100}, session=session).inserted_id
        line.setdefault("order", order)
        db.lines.insert_one(dict(line), session=session)

    atomically(place)


def extended(encode):
    """The plan's end is moved once for each attempt."""
    plan = {"ends": now()}

    def renew(session):
        plan["ends"] += MONTH
        change({"$set": {"ends": encode(plan["ends"])}}, session)

    atomically(renew)


def iso_extended():
    extended(datetime.datetime.isoformat)


def epoch_extended():
    extended(lambda time: int(time.timestamp() * 1000))


def epoch_stamp():
    insist(lambda: change({"$set": {"seen": time.time()}}))


def keyed_by_id():
    atomically(lambda session: change({"$set": {f"holds.{uuid.uuid4().hex}": 100}}, session))


def random_fee():
    change({"$set": {"balance": balance() - 100 - random.random()}})


def lost_pin():
    """Actor 1 stores a salted hash. Actor 2 writes back the whole wallet, with the hash that it read."""
    if os.environ["LAB_ACTOR"] == "1":
        change({"$set": {"pin": uuid.uuid4().hex}})
    else:
        db.wallets.replace_one({"_id": "ann"}, db.wallets.find_one() | {"nickname": "A"})


# Putting the data back


def makes_a_view():
    if not db.list_collection_names(filter={"name": "rich"}):
        db.command("create", "rich", viewOn="wallets", pipeline=[])
        debit(100)


def collated_setup():
    names = db.create_collection("names", collation={"locale": "en", "strength": 2})
    names.create_index("name", unique=True, collation={"locale": "simple"})
    names.insert_many([{"name": "a"}, {"name": "A"}])


def collated():
    db.command("collMod", "names", validator={"name": {"$exists": True}})
    db.names.update_one({"name": "a"}, {"$inc": {"uses": 1}})


# Remedies


def next_number():
    highest = db.steps.find_one(sort=[("_id", -1)])["_id"]
    try:
        client.bulk_write([InsertOne({"_id": highest + 1}, namespace=db.steps.full_name)])
    except PyMongoError:
        pass


def saves_it_whole():
    """Looks for a ban, finds none, and writes back a wallet that it read."""
    db.keys.find_one({"_id": "ban"})
    wallet = db.wallets.find_one()
    db.wallets.replace_one({"_id": "ann"}, wallet | {f"note{os.environ['LAB_ACTOR']}": "x"})


def spent_number():
    """The loser draws an invoice number, as from any sequence, and reports failure."""
    if db.orders.find_one({"_id": 42}):
        sys.exit(1)
    counter = db.counters.find_one_and_update({"_id": "invoice"}, {"$inc": {"last": 1}}, return_document=True)
    try:
        db.orders.insert_one({"_id": 42, "invoice": counter["last"]})
    except DuplicateKeyError:
        sys.exit(1)


# Answers


def wrong_receipt():
    """The data is right, and the printed total counts every attempt."""
    receipt = {"total": 0}

    def pay(session):
        receipt["total"] += 100
        debit(100, session)

    atomically(pay)
    return receipt


def told_twice():
    """One coupon, and both callers are told that they won it."""
    won = not db.keys.find_one({"_id": "coupon"})
    db.keys.update_one({"_id": "coupon"}, {"$set": {"used": True}}, upsert=True)
    return {"won": won}


def stale_view(field):
    """Sets one field, and answers with the wallet as it had read it."""
    wallet = db.wallets.find_one()
    change({"$set": {field: "x"}})
    return wallet | {field: "x"}


def signs_up():
    """Refuses a name that is taken, but the loser of a race gets a 500."""
    if db.keys.find_one({"_id": "ann"}):
        sys.exit(1)
    db.keys.insert_one({"_id": "ann"})


def reloads():
    """Actor 1 replaces a setting in two steps. Actor 2 fails without it."""
    if os.environ["LAB_ACTOR"] == "2":
        sys.exit(not db.counters.find_one({"_id": "invoice"}))
    db.counters.delete_one({"_id": "invoice"})
    db.counters.insert_one({"_id": "invoice", "last": 0})


def last_event_wins():
    change({"$set": {"plan": {"1": "cancelled", "2": "active"}[os.environ["LAB_ACTOR"]]}})


# Faults


def failed_limit():
    """A failed read of the limit is taken for "no limit"."""
    try:
        limit = balance() // 10
    except PyMongoError:
        limit = 500
    atomically(lambda session: debit(limit, session))


def stale_secondary():
    atomically(lambda session: debit(100, session))
    time.sleep(0.1)
    wallets = db.wallets.with_options(read_preference=ReadPreference.SECONDARY_PREFERRED)
    left = wallets.find_one({"_id": "ann"})["balance"]
    insist(lambda: db.orders.update_one({"_id": 1}, {"$set": {"left": left}}, upsert=True))


def one_member_only():
    orders = db.orders.with_options(write_concern=WriteConcern(w=1))
    insist(lambda: orders.update_one({"_id": 1}, {"$set": {"paid": True}}, upsert=True))


def stuck_key():
    """After any failure the key stays "running", and every later call is refused."""
    key = db.keys.find_one_and_update({"_id": "k"}, {"$setOnInsert": {"state": "running"}}, upsert=True)
    if key:
        sys.exit(key["state"] != "done")
    atomically(
        lambda session: (
            debit(100, session),
            db.keys.update_one({"_id": "k"}, {"$set": {"state": "done"}}, session=session),
        )
    )


def leased_key():
    """The same, but a key that has been running for ten minutes is taken over."""
    mine = {"state": "running", "since": now()}
    key = db.keys.find_one_and_update({"_id": "k"}, {"$setOnInsert": mine}, upsert=True)
    if key and key["state"] == "done":
        return
    if key and not db.keys.update_one({**key, "since": {"$lt": now() - LEASE}}, {"$set": mine}).matched_count:
        sys.exit(1)
    atomically(
        lambda session: (
            debit(100, session),
            db.keys.update_one({"_id": "k"}, {"$set": {"state": "done"}}, session=session),
        )
    )


def job(is_fenced):
    me = uuid.uuid4().hex
    if not db.jobs.find_one_and_update(
        {"done": False, "until": {"$lt": now()}}, {"$set": {"owner": me, "until": now() + LEASE}}
    ):
        return

    def finish(session):
        if db.jobs.update_one(
            {"owner": me} if is_fenced else {}, {"$set": {"done": True}}, session=session
        ).matched_count:
            debit(100, session)

    atomically(finish)


def unfenced_job():
    job(False)


def fenced_job():
    job(True)


def refund_twice():
    """The order is refused, so the debit is paid back. Only the refund is not safe to send again."""
    atomically(lambda session: debit(100, session))
    try:
        db.orders.update_one({"_id": 1}, {"$set": {"paid": True}}, upsert=True)
    except PyMongoError:
        insist(lambda: db.orders.delete_one({"_id": 1}))
        insist(lambda: debit(-100))
        sys.exit(1)


def reruns_with_a_timeout():
    """With a timeout the driver resends a commit until it is up. Then this runs the transaction again."""
    patient = MongoClient(os.environ["MONGODB_URI"], timeoutMS=3000)
    with patient.start_session() as session:
        for _ in range(3):
            try:
                with session.start_transaction():
                    patient.get_default_database().orders.insert_one({"total": 100}, session=session)
                return None
            except WTimeoutError:
                return session.commit_transaction()
            except PyMongoError:
                continue
    sys.exit(1)


def very_patient():
    """Right, with a timeout that is longer than lab's."""
    orders = MongoClient(os.environ["MONGODB_URI"], timeoutMS=120_000).get_default_database().orders
    orders.update_one({"_id": 1}, {"$set": {"paid": True}}, upsert=True)


def retries_in_its_session():
    """The driver resends a read once. What follows is the program's own retry, and gets through."""
    with client.start_session() as session:
        for _ in range(2):
            with contextlib.suppress(PyMongoError):
                balance(session)
                return debit(100)
    sys.exit(1)


def third_of_four():
    """Four updates of one collection. Only the third is not safe to send again."""
    for number in range(4):
        update = {"$inc": {"done": 1}} if number == 2 else {"$set": {"done": 1}}
        insist(lambda: db.steps.update_one({"_id": number}, update))


# Orders


def rereads():
    """Actor 1 reads the wallet three times, as three layers of one request do."""
    if os.environ["LAB_ACTOR"] == "2":
        return debit(1)
    balance(), balance()
    change({"$set": {"balance": balance() - 100}})


def file_lock():
    with open("wallet.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        change({"$set": {"balance": balance() - 100}})


def pays_with_retries(pauses):
    with client.start_session() as session:
        for pause in pauses:
            time.sleep(pause)
            with contextlib.suppress(PyMongoError), session.start_transaction():
                debit(100, session)
                return


def backs_off():
    """Right, with pauses that are soon longer than lab waits for an actor that sends nothing."""
    pays_with_retries(2**attempt / 10 for attempt in range(20))


def gives_up_slowly():
    """After its third try it reports success all the same."""
    pays_with_retries([0, 0.5, 1])


def both_at_once():
    """One call sends two updates at the same time, as `Promise.all` does."""

    def mark(name):
        time.sleep(random.random() / 200)
        db[name].update_one({"_id": 1}, {"$inc": {"done": 1}}, upsert=True)

    with ThreadPoolExecutor() as pool:
        list(pool.map(mark, ["orders", "steps"]))
    debit(1)


# Services


def damaged_memory():
    """An attempt that is run again raises a fee that the process remembers."""
    attempts = []

    def pay(session):
        if attempts:
            remembered["fee"] = remembered.get("fee", 0) + 7
        attempts.append(1)
        debit(100 + remembered.get("fee", 0), session)

    atomically(pay)


def late_retry():
    """A failed debit is queued again, for two seconds later."""
    try:
        debit(100)
    except PyMongoError:
        threading.Timer(2, debit, [100]).start()


def after_the_reply():
    """Answers at once, and then reads and writes the balance."""

    def work():
        time.sleep(0.05)
        read = balance()
        time.sleep(0.05)
        change({"$set": {"balance": read - 100}})

    threading.Thread(target=work).start()


def boots_late():
    """Reads and writes the balance. The worker sends the same two commands as it boots, after the port has opened."""
    db.orders.insert_one({"total": 100})
    change({"$set": {"balance": balance() - 100}})


def polls_like_go():
    """A right service, whose poller sends the keys of its filter in a random order, as Go's bson.M does."""
    balance()
    debit(100)


def poll():
    while True:
        db.lines.update_one(dict.fromkeys(random.sample("abcdef", 6), 1), {"$set": {"sent": True}})
        time.sleep(0.05)


def serve(name):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                status, answer = 200, globals()[name](*filter(None, self.path.split("/")))
            except SystemExit as refusal:
                status, answer = 409 if refusal.code else 200, None
            except PyMongoError:
                status, answer = 500, None
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    client.admin.command("ping")
    if name == "polls_like_go":
        threading.Thread(target=poll, daemon=True).start()
    if name == "boots_late":
        threading.Timer(0.3, lambda: change({"$set": {"balance": balance()}})).start()
    ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler).serve_forever()


answer = globals()[sys.argv[1]](*sys.argv[2:])
if answer is not None:
    print(json.dumps(answer))
