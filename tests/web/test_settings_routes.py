"""Every route under /settings/, as everyone. `test_routes` fails on one that neither table has."""

import re
from copy import deepcopy

from django.db import transaction
from django.urls import reverse

from dashboard.models import AuditEvent
from tests.support.audit import refusals
from tests.support.managed import CAST, inline, populate
from tests.support.pages import signed_in
from tests.support.settings_routes import MATRIX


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
