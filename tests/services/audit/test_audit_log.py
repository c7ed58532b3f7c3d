import pytest
from django.contrib.auth.models import User
from django.db import IntegrityError, connection, transaction

from dashboard.models import AuditEvent, AuditHead, Cluster, Team, Workload
from dashboard.services.accounts import users
from dashboard.services.audit import audit_log, history
from dashboard.services.audit.verification import Verification, export_heads, read_heads, verify
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.common.errors import BadInput
from tests.support.audit import unprotected


@pytest.fixture
def rows(transactional_db):
    team = Team.objects.create(name="shop")
    with transaction.atomic():
        for number in range(4):
            audit_log.record(
                CONSOLE, "note", f"Row {number} ✓", team=team, data={"b": 1, "a": [None]}
            )
        audit_log.record(CONSOLE, "note", "Of the installation")
    return AuditEvent.objects.filter(chain=team.pk)


def sql(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)


def test_the_database_refuses_to_change_remove_or_replace_a_row(rows):
    columns = [f'"{f.column}"' for f in AuditEvent._meta.fields if not f.generated]
    copy = f"({', '.join(columns)}) SELECT {', '.join(columns)} FROM dashboard_auditevent"
    other_way = {
        "sqlite": f"INSERT OR REPLACE INTO dashboard_auditevent {copy}",
        "postgresql": "TRUNCATE dashboard_auditevent",
    }
    for attempt in (
        lambda: rows.update(actor="someone"),
        lambda: rows.filter(seq=4).delete(),
        lambda: sql("DELETE FROM dashboard_auditevent"),
        lambda: sql(other_way[connection.vendor]),
    ):
        with pytest.raises(IntegrityError, match="append-only"):
            attempt()
    assert verify() == Verification(rows=5, chains=2, faults=[])


def test_a_row_outlives_the_user_and_the_workload_that_it_names(db):
    leaver, stayer = (users.add_user(CONSOLE, n, team="shop", role="admin") for n in "ab")
    cluster = Cluster.objects.create(name="prod")
    web = Workload.objects.create(cluster=cluster, kind="Deployment", namespace="s", name="web")
    audit_log.record(
        Actor.of(leaver, "test"), "note", "Hello", team=Team.objects.get(), workload=web
    )
    for row in (User.objects.get(pk=leaver.pk), web, cluster):
        row.delete()

    search = history.Search(actor="a", workload="web")
    (found,) = history.everything(Actor.of(stayer, "test"), search)
    assert (found.workload, found.cluster) == ("Deployment s/web", "prod")
    assert verify().faults == []


def test_text_that_a_database_cannot_store_does_not_lose_the_row(db):
    audit_log.record(CONSOLE, "note", "a\0b", comment="\ud800", data={"\0": ["\0"]})
    event = AuditEvent.objects.get()
    assert (event.summary, event.comment, event.data) == (
        "a\ufffdb",
        "\ufffd",
        {"\ufffd": ["\ufffd"]},
    )
    assert verify().faults == []


@pytest.mark.parametrize(
    "change",
    ["actor = 'someone'", "comment = 'x'", "data = '{}'", "at = '2020-01-01 00:00:00'"],
)
def test_an_edited_row_is_named(rows, change):
    with unprotected():
        sql(f"UPDATE dashboard_auditevent SET {change} WHERE seq = 2")
    assert verify().faults == ["shop row 2: it was edited or moved"]


def test_a_removed_row_and_a_cut_tail_are_named(rows):
    with unprotected():
        rows.filter(seq__in=[2, 4]).delete()
    assert verify().faults == [
        "shop row 3: the rows from 2 up to it are missing",
        "shop: the rows after 3 are missing",
    ]


@pytest.mark.parametrize(
    ("column", "fault"),
    [
        ("seq", "shop row 2: it was edited or moved"),
        ("id", "shop row 3: it and row 2 are stored out of order"),
    ],
)
def test_reordered_rows_are_named(rows, column, fault):
    second, third = rows.filter(seq__in=[2, 3]).order_by("seq").values_list(column, flat=True)
    with unprotected():
        for old, new in ((second, 10**9), (third, second), (10**9, third)):
            rows.filter(**{column: old}).update(**{column: new})
    assert verify().faults[0] == fault


def test_only_an_exported_head_shows_a_tail_that_was_cut_off_with_care(rows):
    exported = read_heads(export_heads().encode())
    with transaction.atomic():
        audit_log.record(CONSOLE, "note", "Later", team=Team.objects.get())
    assert verify(exported).faults == []

    with unprotected():
        rows.filter(seq__gt=2).delete()
    AuditHead.objects.exclude(chain=0).update(seq=2, digest=rows.get(seq=2).digest)
    assert verify().faults == []
    assert verify(exported).faults == ["shop: the rows after 2 are missing"]

    with transaction.atomic():
        for _ in range(3):
            audit_log.record(CONSOLE, "note", "Grown back", team=Team.objects.get())
    assert verify(exported).faults == ["shop row 4: it does not match the exported head"]


@pytest.mark.parametrize(
    "text", [b"", b"\xff", b"[]", b'{"version": 2, "chains": []}', b'{"version": 1, "chains": [1]}']
)
def test_a_file_that_is_no_exported_head_is_refused(text):
    with pytest.raises(BadInput, match="audit head"):
        read_heads(text)


def test_rows_signed_with_an_earlier_key_verify_while_it_is_on_the_ring(rows, settings):
    earlier = settings.AUDIT_KEYS
    settings.AUDIT_KEYS = {"next": "another key", **earlier}
    with transaction.atomic():
        assert audit_log.record(CONSOLE, "note", "Later").key_id == "next"
    assert verify().faults == []
    settings.AUDIT_KEYS = {"next": "another key"}
    assert len(verify().faults) == 5
