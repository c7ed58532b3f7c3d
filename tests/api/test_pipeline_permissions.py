"""The calls about pipelines, as everyone. `test_permissions` fails on one that no table has."""

from django.db import transaction

from dashboard.models import AuditEvent, Role
from tests.support.audit import refusals
from tests.support.pipeline_calls import MATRIX


def test_each_pipeline_call_lets_in_its_role_and_those_above_and_nobody_else(cast, line):
    ids, changes = line.one_of_each(), AuditEvent.objects.exclude(action="refused")
    seen, expected = {}, {}
    for route, (least, allowed, body) in MATRIX.items():
        method, path = route.format(**ids).split()
        writes = method != "GET" and "preview" not in path
        for name, caller in vars(cast).items():
            with transaction.atomic():
                before, refused = changes.count(), refusals()
                response = caller.send(method, path, body)
                status = seen[route, name] = response.status_code
                assert refusals() - refused == (writes and status == 403), (route, name)
                assert (changes.count() > before) == (writes and status < 400), (route, name)
                transaction.set_rollback(True)
            if name in ("anonymous", "outsider"):
                hidden = 200 if route == "GET pipelines/" else 404
                expected[route, name] = 401 if name == "anonymous" else hidden
                assert "secret-line" not in response.text
            else:
                expected[route, name] = allowed if Role(name).includes(least) else 403
    assert seen == expected
