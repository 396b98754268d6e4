"""Tries the corners of the wire protocol through the proxy, and says so if all of them work."""

import os
import socket
import struct
import sys
import time

from pymongo import CursorType, DeleteOne, MongoClient, WriteConcern, uri_parser

uri = os.environ["MONGODB_URI"]
ports = set(uri_parser.parse_uri(uri)["nodelist"])
client = MongoClient(uri, compressors="zlib", serverMonitoringMode="stream", heartbeatFrequencyMS=500)
db = client.get_default_database()


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


# One message of 45 MB, and a reply of 15 MB.
large = {"pad": "x" * 15_000_000}
assert db.large.bulk_write([DeleteOne(large)] * 3).deleted_count == 0
assert list(db.aggregate([{"$documents": [large]}])) == [large]

db.small.with_options(write_concern=WriteConcern(w=0)).insert_many([{"_id": n} for n in range(50)])
until(lambda: db.small.count_documents({}) == 50)
assert len(list(db.small.find(cursor_type=CursorType.EXHAUST, batch_size=7))) == 50

for garbage in (b"\xff" * 64, struct.pack("<iiii", 3, 0, 0, 2013), struct.pack("<iiiiiB", 21, 0, 0, 2013, 0, 9)):
    with socket.create_connection(client.primary, timeout=10) as raw:
        raw.sendall(garbage)
        assert raw.recv(1) == b""
assert db.small.count_documents({}) == 50

old = client.primary
client.admin.command("replSetStepDown", 11)
until(lambda: client.primary not in (None, old))
assert db.small.count_documents({}) == 50
assert set(client.topology_description.server_descriptions()) == ports
print("every corner works")
# A failure ends `lab app` here, with this output saved. The faults are not what this program is for.
sys.exit(9)
