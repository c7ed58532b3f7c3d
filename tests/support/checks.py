"""Helpers for tests of checks."""

import json


def result(value, **besides):
    """What Prometheus sends for a query with one series."""
    data = {"resultType": "vector", "result": [{"metric": {}, "value": [0, str(value)]}]}
    return json.dumps({"status": "success", "data": data, **besides}).encode()
