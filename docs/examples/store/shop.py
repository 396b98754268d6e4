"""A small shop with five bugs, each marked BUG. Its tests pass. shop_fixed.py is the same shop without them."""

import os
from typing import Any

from bson import ObjectId
from flask import Flask, abort, request
from pymongo import MongoClient
from pymongo.errors import AutoReconnect

client: MongoClient[dict[str, Any]] = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()
app = Flask(__name__)


def find(collection: str, id: object) -> dict[str, Any]:
    return db[collection].find_one({"_id": id}) or abort(404)


@app.post("/products")
def add_product() -> dict[str, str]:
    return {"id": str(db.products.insert_one({"name": request.json["name"], "stock": 0}).inserted_id)}


@app.get("/products/<id>")
def show_product(id: str) -> dict[str, Any]:
    return find("products", ObjectId(id)) | {"_id": id}


@app.post("/products/<id>/restock")
def restock(id: str) -> str:
    product = find("products", ObjectId(id))
    # BUG: of two deliveries at once, one is lost.
    db.products.update_one({"_id": product["_id"]}, {"$set": {"stock": product["stock"] + request.json["count"]}})
    return "ok"


@app.post("/coupons")
def add_coupon() -> str:
    db.coupons.replace_one({"_id": request.json["code"]}, {"left": request.json["uses"]}, upsert=True)
    return "ok"


@app.post("/coupons/<code>/use")
def use_coupon(code: str) -> str:
    # BUG: two requests can both see the last use.
    if find("coupons", code)["left"] < 1:
        abort(409)
    db.coupons.update_one({"_id": code}, {"$inc": {"left": -1}})
    return "ok"


@app.post("/carts")
def add_cart() -> dict[str, str]:
    return {"id": str(db.carts.insert_one({"owner": request.json["owner"]}).inserted_id)}


@app.put("/carts/<id>")
def edit_cart(id: str) -> str:
    cart = find("carts", ObjectId(id))
    # BUG: the upsert brings a deleted cart back.
    db.carts.update_one({"_id": cart["_id"]}, {"$set": {"total": request.json["total"]}}, upsert=True)
    return "ok"


@app.delete("/carts/<id>")
def delete_cart(id: str) -> str:
    db.carts.delete_one({"_id": ObjectId(id)})
    return "ok"


@app.post("/wallets/<owner>/top-up")
def top_up(owner: str) -> str:
    for _ in range(3):
        try:
            db.wallets.update_one({"_id": owner}, {"$inc": {"balance": request.json["amount"]}}, upsert=True)
            return "ok"
        except AutoReconnect:
            continue  # BUG: the write may have happened.
    abort(503)


@app.post("/orders")
def place_order() -> dict[str, str]:
    # BUG: a failure between the two writes leaves an order without its invoice.
    order = db.orders.insert_one({"total": request.json["total"]}).inserted_id
    db.invoices.insert_one({"order": order, "due": request.json["total"]})
    return {"id": str(order)}


if __name__ == "__main__":
    app.run(port=int(os.environ["PORT"]))
