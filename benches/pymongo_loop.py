"""The hot-wallets transfer on PyMongo, with a thread for each client.

Usage: pymongo_loop.py URI CLIENTS REQUESTS WALLETS. Prints the CPU microseconds for an attempt.
"""

import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from pymongo import MongoClient, WriteConcern
from pymongo.client_session import ClientSession
from pymongo.errors import PyMongoError

clients, requests, count = map(int, sys.argv[2:])
driver: MongoClient[dict[str, int]] = MongoClient(sys.argv[1], maxPoolSize=clients, maxConnecting=clients)
wallets = driver.bench_pymongo.wallets


def transfer(session: ClientSession, source: int, target: int, amount: int) -> bool:
    try:
        with session.start_transaction(write_concern=WriteConcern("majority")):
            debit = {"_id": source, "balance": {"$gte": amount}}
            wallets.update_one(debit, {"$inc": {"balance": -amount}}, session=session)
            wallets.update_one({"_id": target}, {"$inc": {"balance": amount}}, session=session)
    except PyMongoError as error:
        if not error.has_error_label("TransientTransactionError"):
            raise
        return False
    return True


def client(requests: int) -> int:
    attempts = requests
    with driver.start_session() as session:
        for _ in range(requests):
            request = random.randrange(count), random.randrange(count), random.randint(1, 1000)
            while not transfer(session, *request):
                attempts += 1
    return attempts


wallets.insert_many({"_id": number, "balance": 10_000_000} for number in range(count))
with ThreadPoolExecutor(clients) as pool:
    sum(pool.map(client, [2] * clients))  # Opens the connections.
    before = time.process_time()
    attempts = sum(pool.map(client, [requests] * clients))
    print((time.process_time() - before) * 1e6 / attempts)
driver.drop_database("bench_pymongo")
