"""Every route under /settings/, as everyone. `test_routes` fails on one that neither table has."""

import re
from copy import deepcopy

from django.db import transaction
from django.urls import reverse

from dashboard.models import AuditEvent
from tests.support.audit import refusals
from tests.support.managed import CAST, PASSWORD, inline, populate
from tests.support.pages import signed_in


def from_(least, status, outsider=404):
    """The answers to the cast after the anonymous, when it takes at least this member of it."""
    return [outsider, *(status if CAST.index(p) >= CAST.index(least) else 403 for p in CAST[2:])]


OPERATOR_SEES, OPERATOR_ACTS = from_("operator", 200, 403), from_("operator", 302, 403)
NEW_PASSWORD = {"current": PASSWORD, "new": "another password", "again": "another password"}
TOKEN = {"name": "new", "days": 30}
# Route: its arguments, what is posted or None for a page, and the answers.
MATRIX = {
    "account": ((), None, [200] * 6),
    "password": ((), NEW_PASSWORD, [302] * 6),
    "sso-link": ((), {"password": PASSWORD}, [404] * 6),  # SSO is off here
    "token-add": ((), TOKEN, [200] * 6),
    "token-revoke": (("viewers_token",), {}, [404, 302, 404, 404, 404, 302]),
    "teams": ((), None, [200] * 6),
    "team-add": ((), {"name": "new"}, OPERATOR_ACTS),
    "team": (("team",), None, from_("viewer", 200)),
    "team-delete": (("team",), {}, from_("operator", 409)),  # it has an environment
    "member-set": (("team",), {"user": "colleague", "role": "admin"}, from_("admin", 302)),
    "member-add": (("team",), {"user": "outsider", "role": "viewer"}, from_("admin", 302)),
    "member-remove": (("team", "user"), {}, from_("admin", 302)),
    "ci-add": (("team",), {"name": "new", "role": "releaser"}, from_("admin", 302)),
    "ci-token-add": (("team",), TOKEN | {"account": "shop-ci"}, from_("admin", 200)),
    "ci-token-revoke": (("team", "ci_token"), {}, [404, 404, 404, 404, 302, 302]),
    "environment-add": (
        ("team",),
        {"name": "new", "cluster": "eu-prod", "namespaces": "new"},
        from_("operator", 302),
    ),
    "users": ((), None, OPERATOR_SEES),
    "user-add": ((), {"name": "new"}, OPERATOR_ACTS),
    "user": (("user",), None, OPERATOR_SEES),
    "user-change": (("user",), {"operator": "true"}, OPERATOR_ACTS),
    "user-token-revoke": (("user", "ci_token"), {}, [403, 403, 403, 403, 302, 302]),
    "clusters": ((), None, OPERATOR_SEES),
    "cluster-add": ((), {"name": "new"}, OPERATOR_ACTS),
    "cluster": (("cluster",), None, OPERATOR_SEES),
    "cluster-check": (("cluster",), None, OPERATOR_SEES),
    "cluster-renew": (("cluster",), {}, OPERATOR_ACTS),
    "cluster-remove": (("cluster",), {}, OPERATOR_ACTS),
    "environment": (("environment",), None, OPERATOR_SEES),
    "environment-change": (("environment",), {"namespaces": "new"}, OPERATOR_ACTS),
    "environment-remove": (("environment",), {}, OPERATOR_ACTS),
}


def test_each_settings_route_answers_each_person_as_their_role_allows(cast, sandbox):
    ids = vars(populate(sandbox))
    clients = {person: signed_in(person) for person in CAST}
    config = {"kubeconfig": inline(sandbox)}

    def answer(person, path, form):
        with transaction.atomic():
            client, changes = clients[person], AuditEvent.objects.exclude(action="refused")
            before, cookies = changes.count(), deepcopy(client.cookies)
            refused = refusals()
            response = client.get(path) if form is None else client.post(path, form | config)
            changed = changes.count() > before
            # Someone else's token is not found, and it is the page saying so that is forbidden.
            if form is not None and response.status_code == 403 and "/revoke/" not in path:
                assert refusals() == refused + 1, (person, path)
            transaction.set_rollback(True)
            client.cookies = cookies
        if person in ("anonymous", "outsider"):
            assert not re.search("colleague|eu-prod|deploy-job|viewers-laptop", response.text), path
        if person == "anonymous":
            assert (response["Location"].startswith("/login/"), changed) == (True, False), path
        else:
            assert changed == (form is not None and response.status_code < 400), (person, path)
        return response.status_code

    seen = {}
    for route, (arguments, form, _) in MATRIX.items():
        path = reverse(route, args=[ids[name] for name in arguments])
        seen[route] = [answer(person, path, form) for person in CAST][1:]
        # By the other method, a page refuses and an action leads back to its page.
        if form is None:
            assert clients["operator"].post(path).status_code == 405, path
        else:
            assert {answer(person, path, None) for person in CAST} == {302}, path
    assert seen == {route: answers for route, (*_, answers) in MATRIX.items()}
