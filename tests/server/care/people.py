"""Participants who report a chosen risk, and staff who use the pages without a browser."""

import re

import httpx

from nightrounds.messages import band_of
from tests.server.by_hand import Client


class Sharer(Client):
    def __init__(self, rig, pseudonym, risk=None):
        super().__init__(rig, pseudonym)
        self.report(risk)

    def report(self, risk):
        """A probability, the simple rule's band, or None for too early."""
        if isinstance(risk, float):
            body = {"state": "scored", "risk": risk, "band": band_of(risk, self.rig.study.care.bands), "release": 1}
        else:
            body = {"state": "rule", "band": risk} if risk else {"state": "too_early"}
        self.call("PUT", "/v1/risk", json=body).raise_for_status()


def worklist(rig, view="today", **paging):
    return rig.call("carer", "GET", "/v1/care/worklist", params={"view": view, **paging}).raise_for_status().json()


def names(rig, view="today"):
    return [person["pseudonym"] for person in worklist(rig, view)["people"]]


def find(rig, pseudonym):
    return rig.call("carer", "POST", "/v1/care/searches", json={"pseudonym": pseudonym})


def person(rig, pseudonym):
    return find(rig, pseudonym).raise_for_status().json()["person"]


def step(rig, pseudonym, action, **more):
    path = f"/v1/care/people/{person(rig, pseudonym)['id']}/steps"
    return rig.call("carer", "POST", path, json={"action": action, **more}).raise_for_status().json()


class Visitor:
    def __init__(self, rig, role, url=None):
        self.http = rig.stack.enter_context(httpx.Client(base_url=url or rig.url, trust_env=False, timeout=60))
        assert self.http.post("/dashboard/sign-in", data={"token": rig.tokens[role]}).status_code == 303
        self.form_token = re.search(r'name="form_token" value="(\w+)"', self.get("").text)[1]

    def get(self, path):
        return self.http.get("/dashboard" + path)

    def post(self, path, headers=None, **fields):
        return self.http.post("/dashboard" + path, data={"form_token": self.form_token, **fields}, headers=headers)
