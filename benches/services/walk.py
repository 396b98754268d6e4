"""An ordinary walk through a service's API, one request at a time: `walk.py NAME`, with BASE_URL set."""

import json
import os
import sys
import urllib.request


def call(method, path, body=None, etag=None):
    headers = {"Content-Type": "application/json"} | ({"If-Match": etag} if etag else {})
    data = None if body is None else json.dumps(body).encode()
    with urllib.request.urlopen(
        urllib.request.Request(os.environ["BASE_URL"] + path, data, headers, method=method)
    ) as reply:
        return json.loads(reply.read() or "null")


def alerta():
    def send(resource, severity):
        alert = {
            "resource": resource,
            "event": "down",
            "environment": "Production",
            "service": ["web"],
            "severity": severity,
        }
        return call("POST", "/alert", alert)["id"]

    call("POST", "/auth/signup", {"name": "Ann", "email": "ann@example.com", "password": "secret123"})
    first = send("web1", "minor")
    send("web1", "minor")
    call("PUT", f"/alert/{first}/tag", {"tags": ["disk"]})
    call("PUT", f"/alert/{first}/action", {"action": "ack"})
    send("web1", "critical")
    call("GET", "/alerts")
    second = send("web2", "minor")
    call("PUT", f"/alert/{second}/attributes", {"attributes": {"rack": "7"}})
    call("DELETE", f"/alert/{second}")


def eve():
    ann = call("POST", "/people", {"lastname": "Lee"})
    call("PATCH", f"/people/{ann['_id']}", {"firstname": "Ann"}, ann["_etag"])
    bob = call("POST", "/people", {"lastname": "Kim"})
    call("DELETE", f"/people/{bob['_id']}", etag=bob["_etag"])
    note = call("POST", "/notes", {"text": "one"})
    call("PATCH", f"/notes/{note['_id']}", {"text": "two"}, note["_etag"])


globals()[sys.argv[1]]()
