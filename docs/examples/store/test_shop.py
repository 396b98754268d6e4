"""Ordinary tests of the shop. They use Flask's test client, unless BASE_URL names a shop that is running."""

import json
import os
from typing import Any, NamedTuple

import requests


class Answer(NamedTuple):
    status: int
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


def call(method: str, path: str, **body: object) -> Answer:
    if url := os.environ.get("BASE_URL"):
        response = requests.request(method, url + path, json=body or None, timeout=30)
        return Answer(response.status_code, response.text)
    from shop import app

    answer = app.test_client().open(path, method=method, json=body or None)
    return Answer(answer.status_code, answer.text)


def test_a_delivery_raises_the_stock() -> None:
    pen = call("POST", "/products", name="pen").json()["id"]
    assert call("POST", f"/products/{pen}/restock", count=10).status == 200
    assert call("GET", f"/products/{pen}").json()["stock"] == 10


def test_a_coupon_runs_out() -> None:
    assert call("POST", "/coupons", code="GIFT", uses=1).status == 200
    assert call("POST", "/coupons/GIFT/use").status == 200
    assert call("POST", "/coupons/GIFT/use").status == 409


def test_a_cart_can_be_edited() -> None:
    cart = call("POST", "/carts", owner="ann").json()["id"]
    assert call("PUT", f"/carts/{cart}", total=30).status == 200


def test_a_deleted_cart_is_gone() -> None:
    cart = call("POST", "/carts", owner="bob").json()["id"]
    assert call("DELETE", f"/carts/{cart}").status == 200
    assert call("PUT", f"/carts/{cart}", total=5).status == 404


def test_a_wallet_can_be_topped_up() -> None:
    assert call("POST", "/wallets/ann/top-up", amount=50).status == 200


def test_an_order_gets_an_id() -> None:
    assert call("POST", "/orders", total=30).json()["id"]
