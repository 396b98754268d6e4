"""Redeems a coupon that may be used once. With the argument `setup`, it creates the coupon."""

import os
import sys
from typing import Any

from pymongo import MongoClient

client: MongoClient[dict[str, Any]] = MongoClient(os.environ["MONGODB_URI"])
db = client.get_default_database()

if sys.argv[1:] == ["setup"]:
    db.coupons.insert_one({"_id": "GIFT", "left": 1})
elif db.coupons.find_one({"left": 1}):
    db.coupons.update_one({}, {"$inc": {"left": -1}})
