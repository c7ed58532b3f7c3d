"""The routes for settings, as everyone. `test_permissions` fails on one that neither table has."""

import re

from django.db import transaction

from dashboard.models import AuditEvent, Role
from dashboard.services.accounts import tokens
from dashboard.services.common.access import CONSOLE
from tests.support.audit import refusals
from tests.support.caller import Caller
from tests.support.managed import CAST, inline, populate
from tests.support.settings_calls import MATRIX


def test_each_settings_route_lets_in_its_role_and_those_above_and_nobody_else(cast, sandbox):
    ids = vars(populate(sandbox))
    # Each caller, and the member of the cast whose answers they get.
    callers = {name: (caller, name) for name, caller in vars(cast).items()}
    for label, name, ceiling, like in [
        ("operator", "operator", None, "operator"),
        ("limited operator", "operator", Role.ADMIN, "outsider"),
        ("limited admin", "admin", Role.APPROVER, "approver"),
        ("CI account", "shop-ci", None, "releaser"),
    ]:
        callers[label] = Caller(tokens.create(CONSOLE, name, role=ceiling).secret), like
    seen, expected = {}, {}
    for route, (least, allowed, outside, body) in MATRIX.items():
        method, path = route.format(**ids).split()
        body = body | {"kubeconfig": inline(sandbox)} if body and "kubeconfig" in body else body
        for label, (caller, like) in callers.items():
            with transaction.atomic():
                changes = AuditEvent.objects.exclude(action__in=["refused", "sign_in_failed"])
                before = changes.count()
                recorded, response = refusals(), caller.send(method, path, body)
                if method != "GET" and response.status_code == 403 and "preview" not in path:
                    assert refusals() == recorded + 1, (route, label)
                acted = method != "GET" and "preview" not in path and response.status_code < 400
                assert (changes.count() > before) == acted, (route, label)
                transaction.set_rollback(True)
            seen[route, label] = response.status_code
            refused = 404 if route.startswith("DELETE tokens/") else 403
            by_role = allowed if CAST.index(like) >= CAST.index(least) else refused
            expected[route, label] = {"anonymous": 401, "outsider": outside}.get(like, by_role)
            if like in ("anonymous", "outsider"):
                assert not re.search("shop|colleague|eu-prod|viewers-laptop", response.text), route
    assert seen == expected | {
        ("DELETE tokens/{ci_token}/", "CI account"): 204,  # its own
        ("POST me/password/", "CI account"): 400,  # it has none
    }
