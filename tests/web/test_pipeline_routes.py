"""The pages about pipelines, as everyone. `test_routes` fails on one that no table has."""

from django.db import transaction
from django.urls import reverse

from dashboard.models import AuditEvent
from tests.support.audit import refusals
from tests.support.pages import signed_in, value
from tests.support.pipeline_routes import MATRIX
from tests.support.routes import IN, names_in

CAST = ("anonymous", "outsider", "viewer", "releaser", "approver", "admin")
FORM = {"name": "new", "environments-1": "test", "environments-2": "prod", "source": "own"}
SENDS_BACK = {
    **dict.fromkeys(("pipeline-edit", "pipeline-delete"), "expect"),
    **dict.fromkeys(("forward", "group-forward"), "confirm"),
}


def test_each_pipeline_page_answers_each_person_as_their_role_allows(line):
    ids = line.one_of_each() | {"team": line.team.pk}
    clients = {person: signed_in(person) for person in CAST}
    changes = AuditEvent.objects.exclude(action="refused")

    def answer(person, path, form=None):
        with transaction.atomic():
            client, before, refused = clients[person], changes.count(), refusals()
            response = client.post(path, form) if form else client.get(path)
            to_login = response.get("Location", "").startswith("/login/")
            status = IN if to_login else response.status_code
            assert refusals() - refused == (bool(form) and status == 403), (person, path)
            assert (changes.count() > before) == (bool(form) and status == 302), (person, path)
            transaction.set_rollback(True)
        if person in ("anonymous", "outsider"):
            assert "secret-line" not in response.text
        return status

    for route, (argument, *both) in MATRIX.items():
        path, form = reverse(route, args=[ids[name] for name in names_in(argument)]), dict(FORM)
        if field := SENDS_BACK.get(route):
            form[field] = value(clients["admin"].get(path), field)
        seen = [tuple(answer(person, path, sent) for person in CAST) for sent in (None, form)]
        assert seen == [(*answers, answers[-1])[:6] for answers in both], route
