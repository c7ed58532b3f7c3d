"""An API client that checks every answer against the OpenAPI document."""

import json

from django.test import Client

from tests.support import contract


class Caller:
    def __init__(self, token=None):
        self.token = token
        self.client = Client(headers={"Authorization": f"Bearer {token}"} if token else {})

    def send(self, method, path, body=None, **extra):
        data = body if isinstance(body, bytes) else "" if body is None else json.dumps(body)
        response = self.client.generic(method, f"/api/v1/{path}", data, "application/json", **extra)
        contract.check(method, response)
        return response

    def ok(self, method, path, body=None, status=200):
        response = self.send(method, path, body)
        assert response.status_code == status, response.content
        return response.json() if response.content else None

    def get(self, path):
        return self.ok("GET", path)

    def post(self, path, body=None, status=200):
        return self.ok("POST", path, body, status)

    def column(self, path, key="id"):
        return [row[key] for row in self.get(path)["results"]]

    def refused(self, method, path, body=None):
        """The status, code and message of an error, which must have the one shape."""
        response = self.send(method, path, body)
        assert list(response.json()) == ["error"], response.content
        code, message = response.json()["error"].values()
        return response.status_code, code, message
