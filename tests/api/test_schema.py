import re
import subprocess
import sys
from pathlib import Path

import pytest
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema
from jsonschema import ValidationError

from dashboard.api import openapi, plan_schema
from dashboard.plans import check_format, parse
from dashboard.plans.dump import dump_plan
from tests.support import contract


def test_the_schema_is_valid_openapi_and_generates_without_a_warning():
    document = openapi.generate()
    assert not GENERATOR_STATS
    validate_schema(document)
    assert document["paths"].keys() == contract.served()["paths"].keys()


def test_every_operation_has_an_id_a_summary_a_token_and_the_one_error_shape():
    document = contract.served()
    operations = contract.operations(document)
    assert len(operations) == sum(map(len, document["paths"].values()))
    error = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for name, operation in operations.items():
        assert re.fullmatch("[a-z]+([A-Z][a-z]+)+", name)
        assert re.fullmatch(".{5,70}", operation["summary"])
        assert operation["security"] == [{"token": []}]
        assert operation["tags"][0] in [tag["name"] for tag in document["tags"]]
        for status, answer in operation["responses"].items():
            assert (answer.get("content") == error) == (status >= "400"), (name, status)
            assert ("content" in answer) == (status != "204"), (name, status)


def test_no_operation_or_component_loses_the_name_that_generated_clients_use():
    """Renaming a serializer or a nested dataclass would rename its component."""
    document = contract.served()
    published = Path(__file__).with_name("published_names.txt").read_text().split()
    assert set(published) <= {*document["components"]["schemas"], *contract.operations(document)}


def test_only_an_audit_rows_data_is_of_no_known_shape():
    def vague(schema, place):
        if not {"type", "$ref", "oneOf", "allOf"} & set(schema):
            yield place
        if schema.get("type") == "object" and not schema.get("properties"):
            values = schema.get("additionalProperties", {})
            yield from () if values is False else vague(values, place)
        if "items" in schema:
            yield from vague(schema["items"], place)
        for name, inner in schema.get("properties", {}).items():
            yield from vague(inner, f"{place}.{name}")

    schemas = contract.served()["components"]["schemas"]
    assert [at for name in schemas for at in vague(schemas[name], name)] == ["AuditEvent.data"]


def test_a_client_is_told_todays_states_and_to_allow_others():
    state = contract.served()["components"]["schemas"]["Release"]["properties"]["state"]
    assert "awaiting_approval" in state["x-extensible-enum"]
    assert "enum" not in state


def test_the_plans_schema_has_the_keys_that_the_parser_reads():
    keys = {name: set(each.get("properties", ())) for name, each in plan_schema.COMPONENTS.items()}
    assert keys["Plan"] == set(parse._KEYS)
    assert keys["Check"] == {"name", "when", *check_format._KEYS}.union(
        *check_format._KEYS.values()
    )

    hook = {"labelsHandler": {"a": "b"}, "finalizersHandler": ["a.io/b"], "markPodNotReady": True}
    query = {"prometheus": "p", "query": "up", "min": 0.5, "max": 2}
    plan = {
        "batches": [1, {"replicas": "30%", "gate": "approval", "wait": "1h30m", "checks": [query]}],
        "checks": [{"hook": "smoke", "when": "afterRelease"}, {"maxRestarts": 0, "for": 60}],
        "maxSurge": "25%",
        "maxUnavailable": 0,
        "minReadySeconds": 5,
        "lifecycle": {"preDelete": hook},
    }
    schema = contract.validator(plan_schema.ref("Plan"))
    for given in (plan, {"numBatches": 3}, *plan_schema.COMPONENTS["Plan"]["examples"]):
        schema.validate(given)
        schema.validate(dump_plan(parse.parse_plan(given)))
    with pytest.raises(ValidationError):
        schema.validate(plan | {"bathces": []})


def test_serving_calls_and_running_workers_do_not_load_the_generator():
    program = (
        "import sys, rolloutweb.celery, django.test\n"
        "answer = django.test.Client().get('/api/v1/releases/', SERVER_NAME='localhost')\n"
        "print(answer.status_code, 'drf_spectacular.openapi' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout.split() == ["401", "False"], done.stderr
