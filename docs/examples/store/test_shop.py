"""Ordinary tests of the shop. They know nothing of `lab`, apart from the address in BASE_URL."""

import os

import requests


def call(method: str, path: str, **body: object) -> requests.Response:
    return requests.request(method, os.environ["BASE_URL"] + path, json=body or None, timeout=30)


def test_a_delivery_raises_the_stock() -> None:
    pen = call("POST", "/products", name="pen").json()["id"]
    assert call("POST", f"/products/{pen}/restock", count=10).ok
    assert call("GET", f"/products/{pen}").json()["stock"] == 10


def test_a_coupon_runs_out() -> None:
    assert call("POST", "/coupons", code="GIFT", uses=1).ok
    assert call("POST", "/coupons/GIFT/use").ok
    assert call("POST", "/coupons/GIFT/use").status_code == 409


def test_a_cart_can_be_edited() -> None:
    cart = call("POST", "/carts", owner="ann").json()["id"]
    assert call("PUT", f"/carts/{cart}", total=30).ok


def test_a_deleted_cart_is_gone() -> None:
    cart = call("POST", "/carts", owner="bob").json()["id"]
    assert call("DELETE", f"/carts/{cart}").ok
    assert call("PUT", f"/carts/{cart}", total=5).status_code == 404


def test_a_wallet_can_be_topped_up() -> None:
    assert call("POST", "/wallets/ann/top-up", amount=50).ok


def test_an_order_gets_an_id() -> None:
    assert call("POST", "/orders", total=30).json()["id"]
