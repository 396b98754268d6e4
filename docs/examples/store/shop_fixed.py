"""The shop of shop.py, without its bugs."""

import os
from typing import Any

from bson import ObjectId
from flask import Flask, abort, request
from pymongo import MongoClient
from pymongo.client_session import ClientSession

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
    db.products.update_one({"_id": product["_id"]}, {"$inc": {"stock": request.json["count"]}})
    return "ok"


@app.post("/coupons")
def add_coupon() -> str:
    db.coupons.replace_one({"_id": request.json["code"]}, {"left": request.json["uses"]}, upsert=True)
    return "ok"


@app.post("/coupons/<code>/use")
def use_coupon(code: str) -> str:
    if not db.coupons.update_one({"_id": code, "left": {"$gt": 0}}, {"$inc": {"left": -1}}).matched_count:
        abort(409)
    return "ok"


@app.post("/carts")
def add_cart() -> dict[str, str]:
    return {"id": str(db.carts.insert_one({"owner": request.json["owner"]}).inserted_id)}


@app.put("/carts/<id>")
def edit_cart(id: str) -> str:
    if not db.carts.update_one({"_id": ObjectId(id)}, {"$set": {"total": request.json["total"]}}).matched_count:
        abort(404)
    return "ok"


@app.delete("/carts/<id>")
def delete_cart(id: str) -> str:
    db.carts.delete_one({"_id": ObjectId(id)})
    return "ok"


@app.post("/wallets/<owner>/top-up")
def top_up(owner: str) -> str:
    db.wallets.update_one({"_id": owner}, {"$inc": {"balance": request.json["amount"]}}, upsert=True)
    return "ok"


@app.post("/orders")
def place_order() -> dict[str, str]:
    def place(session: ClientSession) -> object:
        order = db.orders.insert_one({"total": request.json["total"]}, session=session).inserted_id
        db.invoices.insert_one({"order": order, "due": request.json["total"]}, session=session)
        return order

    with client.start_session() as session:
        return {"id": str(session.with_transaction(place))}


if __name__ == "__main__":
    app.run(port=int(os.environ["PORT"]))
