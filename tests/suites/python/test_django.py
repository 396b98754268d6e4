"""Django's two clients under unittest, with PyMongo."""

import os
import unittest

import django
from django.conf import settings
from django.http import JsonResponse
from django.test import AsyncClient, Client
from django.urls import path
from pymongo import MongoClient

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="of a test")
django.setup()
database = MongoClient(os.environ["MONGODB_URI"]).get_default_database()


def count(request):
    counters = database[request.path.strip("/")]
    counters.update_one({}, {"$set": {"n": counters.find_one()["n"] + int(request.POST["by"])}})
    return JsonResponse({})


urlpatterns = [path("likes", count), path("visits", count)]


class Counters(unittest.IsolatedAsyncioTestCase):
    def setUp(self):
        database.client.drop_database(database)
        database.likes.insert_one({"n": 0})
        database.visits.insert_one({"n": 0})

    def test_likes(self):
        self.assertEqual(Client().post("/likes", {"by": 2}).json(), {})
        self.assertEqual(database.likes.find_one()["n"], 2)

    async def test_visits(self):
        self.assertEqual((await AsyncClient().post("/visits", {"by": 2})).status_code, 200)
