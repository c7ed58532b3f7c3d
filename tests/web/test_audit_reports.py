import csv
import io
import json
from datetime import UTC, datetime

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.db import connection
from django.test import AsyncClient
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.models import TemplateChange
from dashboard.services.accounts import users
from dashboard.services.audit import audit_log, exports
from dashboard.services.common.access import CONSOLE, Actor
from dashboard.services.releases import decisions
from tests.support.pages import a_release, a_workload, signed_in, text


def body(response):
    return response.getvalue().decode("utf-8-sig")


def summaries(**query):
    lines = body(signed_in("viewer").get("/audit/export/", {"format": "jsonl", **query}))
    return "".join(json.loads(line)["summary"] for line in lines.splitlines())


def test_the_history_is_filtered_by_person_workload_action_and_day(shop, monkeypatch):
    web, db = a_workload(shop), a_workload(shop, "db", kind="StatefulSet")
    for summary, name, workload, action, at in [
        ("A", "ann", web, "approve", datetime(2020, 3, 1, 0, 0, tzinfo=UTC)),
        ("B", "bo", web, "pause", datetime(2020, 3, 2, 23, 59, 59, 999999, tzinfo=UTC)),
        ("C", "ann", db, "pause", datetime(2020, 3, 3, 0, 0, tzinfo=UTC)),
    ]:
        with monkeypatch.context() as patch:
            patch.setattr(timezone, "now", lambda at=at: at)
            audit_log.record(Actor(name), action, summary, team=shop.team, workload=workload)

    assert summaries(actor="ann") == "AC"
    assert summaries(action="pause") == "BC"
    assert summaries(actor="ann", action="pause") == "C"
    assert summaries(since="2020-03-01", until="2020-03-02") == "AB"
    for spelling in ("web", "shop/web", "deploy/web", "Deployment shop/web"):
        assert summaries(workload=spelling) == "AB"
    assert summaries(workload="sts/web") == summaries(workload="other/web") == ""
    page = text(signed_in("viewer").get("/audit/", {"actor": "bo"}))
    assert "2020-03-02" in page
    assert "2020-03-01" not in page
    assert "Enter a valid date" in text(signed_in("viewer").get("/audit/", {"since": "soon"}))
    assert "ann" not in body(signed_in("outsider").get("/audit/export/"))


def test_an_export_merges_teams_and_misses_no_row_of_one_instant(shop, monkeypatch):
    users.add_user(CONSOLE, "viewer", team="second", role="viewer")
    teams, now = [shop.team, users.ensure_team(CONSOLE, "second")], timezone.now()
    monkeypatch.setattr(exports, "CHUNK", 2)
    monkeypatch.setattr(timezone, "now", lambda: now)
    for number in range(10):
        audit_log.record(CONSOLE, "note", str(number), team=teams[number % 3 == 0])
    assert summaries(action="note") == "0123456789"


@pytest.mark.parametrize(
    ("typed", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("-2;+3\n=4", "'-2;'+3\n'=4"),
        ("\tx", "'\tx"),
        ('plain, "quoted" → a-b', 'plain, "quoted" → a-b'),
    ],
)
def test_a_spreadsheet_finds_no_formula_and_json_lines_keep_the_text(shop, typed, cell):
    audit_log.record(CONSOLE, "note", typed, team=shop.team, comment=typed)
    exported = body(signed_in("viewer").get("/audit/export/", {"action": "note"}))
    (row,) = csv.DictReader(io.StringIO(exported))
    assert (row["summary"], row["comment"]) == (cell, cell)
    assert summaries(action="note") == typed


def test_under_asgi_an_export_reads_rows_only_as_it_sends_them(shop, monkeypatch):
    monkeypatch.setattr(exports, "CHUNK", 2)
    for number in range(8):
        audit_log.record(CONSOLE, "note", str(number), team=shop.team)
    client = AsyncClient()
    client.force_login(User.objects.get(username="viewer"))

    with CaptureQueriesContext(connection):
        log = connection.queries_log

        async def queries_by_each_chunk():
            response = await client.get("/audit/export/", {"format": "jsonl", "action": "note"})
            return [len(log) async for _ in response]

        counts = async_to_sync(queries_by_each_chunk)()
    assert [count - counts[0] for count in counts] == [0, 1, 2, 3]


def test_the_record_and_the_report_say_who_approved_what(shop):
    release = a_release(shop, counts={"new": 0, "new_ready": 0, "old": 10, "old_ready": 9})
    approver = Actor.of(User.objects.get(username="approver"), "test")
    decisions.approve(approver, release.pk, 1, "<b>Fine</b>")
    release.batches.filter(number=1).update(opening=release.opening)
    seen = {"environment": shop.pk, "cluster": shop.cluster_id, "generation": 2}
    TemplateChange.objects.create(**seen, cause="release", release=release, workload="Gated")
    TemplateChange.objects.create(
        **seen, cause="outside", workload="Loose", at=datetime(2020, 3, 1, tzinfo=UTC)
    )
    client = signed_in("viewer")

    record = text(client.get(f"/releases/{release.pk}/record/"))
    for part in ("Approved batch 1 <b>Fine</b>", "app=app:v2", "9 of 10 old", "Marked Approved"):
        assert part in record
    report = text(client.get("/audit/changes/"))
    assert "Ungated Loose" in report
    assert "Approved by approver" in report
    assert "Loose" not in text(client.get("/audit/changes/", {"since": "2020-03-02"}))
    rows = csv.DictReader(io.StringIO(body(client.get("/audit/changes/export/"))))
    assert [(r["workload"], r["mark"]) for r in rows] == [
        ("Loose", "ungated"),
        ("Gated", "approved"),
    ]
    for path in ("/audit/changes/", "/audit/changes/export/"):
        assert signed_in("outsider").get(path, {"environment": shop.pk}).status_code == 404
