"""The shop's other views, and a producer that keeps the log's writer busy while they run."""

import asyncio

from django.contrib.auth.models import Group
from django.http import HttpResponse

from sessions_app import api


def order(request):
    Group.objects.create(name=f"Order {Group.objects.count()}")
    session = api.start("Thank the customer", user=request.user, model="thanks")
    if "fail" in request.POST:
        raise RuntimeError("The order failed.")
    return HttpResponse(str(session.id))


def upload(request):
    return HttpResponse(str(request.FILES["file"].size))


async def thanks(context):
    yield api.TextDelta("Thanks.")


async def endless(context):
    while True:
        yield api.TextDelta("more ")
        await asyncio.sleep(0.005)
