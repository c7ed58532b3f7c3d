"""Validates every API response that a test receives against the served schema."""

import json
from functools import cache

from django.test import Client
from jsonschema import Draft202012Validator


def served():
    return Client().get("/api/v1/schema/").json()


def tightened():
    """The schema, changed to refuse unknown fields and states, so that tests find missing ones."""
    document = served()
    for name, schema in document["components"]["schemas"].items():
        if not name.endswith("Request"):
            _tighten(schema)
    return document


def _tighten(schema):
    if "properties" in schema:
        schema["additionalProperties"] = False
    if known := schema.get("x-extensible-enum"):
        schema["enum"] = known + [None] * ("null" in schema["type"])
    inner = [schema.get("items"), schema.get("additionalProperties"), *schema.get("oneOf", [])]
    for each in [*inner, *schema.get("properties", {}).values()]:
        if isinstance(each, dict):
            _tighten(each)


def operations(document):
    return {
        operation["operationId"]: operation
        for methods in document["paths"].values()
        for operation in methods.values()
    }


@cache
def _index():
    document = tightened()
    return operations(document), document["components"]


def validator(schema):
    return Draft202012Validator(schema | {"components": _index()[1]})


def check(method, response):
    handler = getattr(response.resolver_match.func.cls, method.lower(), None)
    if not hasattr(handler, "operation"):
        return
    name, status = handler.operation.id, str(response.status_code)
    answers = _index()[0][name]["responses"]
    assert status in answers, f"The schema has no {status} for {name}"
    if described := answers[status].get("content", {}).get("application/json"):
        validator(described["schema"]).validate(json.loads(response.content))
