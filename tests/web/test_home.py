import html
import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.models import Cluster, Environment, Group, Hold, Release
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE
from dashboard.services.releases import overview
from tests.support.pages import (
    GATED,
    MOVING,
    a_group,
    a_release,
    ended,
    signed_in,
    template,
    text,
    value,
)


def sections(page):
    found = re.findall(r'<section id="(\w+)">(.*?)</section>', page.text, re.DOTALL)
    return [(name, re.findall(r"<strong>(.+?)</strong>", rows)) for name, rows in found]


def older(page):
    return "/" + html.unescape(re.search(r'rel="next" href="(.+?)"', page.text)[1])


def test_releases_are_grouped_by_what_they_need_from_the_reader(shop):
    a_release(shop, "done", **ended())
    a_release(shop, "gated")
    a_release(shop, "halted", **MOVING, halt_code="deadline", halt="No progress")
    a_release(shop, "ailing", **MOVING, problem_code="CrashLoopBackOff", problem="It crashes")
    a_release(shop, "rolling", **MOVING)

    assert sections(signed_in("approver").get("/")) == [
        ("waiting", ["gated"]),
        ("attention", ["ailing", "halted"]),
        ("moving", ["rolling"]),
        ("ended", ["done"]),
    ]
    assert dict(sections(signed_in("releaser").get("/")))["moving"] == ["rolling", "gated"]
    assert sections(signed_in("viewer").get("/?q=prod+HALT")) == [("attention", ["halted"])]


def test_a_gate_stops_waiting_for_someone_who_has_approved_it(shop):
    release = a_release(shop, plan={"batches": [{"replicas": "100%", "approvals": 2}]})
    approver = signed_in("approver")
    expect = value(approver.get(f"/releases/{release.pk}/"), "expect")
    approver.post(f"/releases/{release.pk}/approve/", {"batch": 1, "expect": expect})

    assert sections(approver.get("/")) == [("moving", ["web"])]
    assert sections(signed_in("admin").get("/")) == [("waiting", ["web"])]


def test_paging_reaches_every_release_once(shop):
    names = [a_release(shop, f"app-{n}", **ended()).workload.name for n in range(70)]
    client = signed_in("viewer")
    pages = [client.get("/")]
    while 'rel="next"' in pages[-1].text:
        pages.append(client.get(older(pages[-1])))
    assert [name for page in pages for name in sections(page)[0][1]] == names[::-1]


@pytest.mark.parametrize("path", ["/", "/workloads/", "/holds/", "/audit/"])
def test_a_list_takes_as_many_queries_for_many_rows_as_for_few(shop, path):
    client = signed_in("approver")

    def queries_after_adding(numbers):
        for number in numbers:
            a_release(shop, f"ended-{number}", **ended())
            release = a_release(shop, f"open-{number}")
            client.post(f"/releases/{a_release(shop, f'paused-{number}').pk}/pause/")
            name = release.workload.name
            Hold.objects.create(environment=shop, namespace="shop", name=name, plan=GATED)
        with CaptureQueriesContext(connection) as queries:
            assert f"-{numbers[-1]}" in text(client.get(path))
        return len(queries)

    assert queries_after_adding([0]) == queries_after_adding(range(1, 8)) <= 15


@pytest.mark.parametrize("path", ["/", "/workloads/", "/holds/", "/audit/"])
def test_a_mangled_address_still_gives_the_list(shop, path):
    a_release(shop)
    query = {"q": "\0'%", "before": "9" * 5000, "page": "²", "show": "ended", "release": "-1"}
    assert signed_in("viewer").get(path, query).status_code == 200
    long = "_" * 30_000
    query = {"q": long, "workload": f"deploy {long}/"}
    assert signed_in("viewer").get(path, query).status_code in (200, 400)


def test_ones_own_release_waits_for_others_where_the_policy_says_so(shop):
    a_release(shop, "mine", authors=["approver"])
    a_release(shop, "theirs", authors=["second-approver", "approver2"])
    client = signed_in("approver")
    assert sections(client.get("/")) == [("waiting", ["theirs", "mine"])]

    Environment.objects.update(policy={"no_self_approval": True})
    assert sections(client.get("/")) == [("waiting", ["theirs"]), ("moving", ["mine"])]
    a_release(shop, "bound", authors=["approver"])
    Environment.objects.update(policy={})
    assert dict(sections(client.get("/")))["moving"] == ["bound"]


def test_all_clusters_show_together_until_the_address_narrows_them(shop):
    cluster = Cluster.objects.create(name="staging")
    staging = clusters.give_namespaces(CONSOLE, cluster, shop.team, "staging", ["shop"])
    a_release(shop, "cart", started_by="sam", commit="4f2a9c1")
    till, client = a_release(staging, "till"), signed_in("approver")

    for query, names in [
        ({}, ["till", "cart"]),
        ({"cluster": "staging"}, ["till"]),
        ({"team": "shop", "q": "SAM 4f2a"}, ["cart"]),
        ({"q": f"#{till.pk}"}, ["till"]),
        ({"team": "elsewhere"}, []),
        ({"show": "moving"}, []),
    ]:
        assert dict(sections(client.get("/", query))).get("waiting", []) == names, query
    assert "<option selected>staging" in client.get("/?cluster=staging").text


def test_search_finds_tags_approvers_and_environments(shop):
    tagged = a_release(shop, "api", template=template("registry.example.com/shop/api:1.42.0"))
    approved = a_release(shop, "web")
    approved.approvals.create(batch=1, opening=1, name="maria")

    def found(words):
        return set(Release.objects.filter(overview.matching(words)))

    assert (found("1.42"), found("MARIA"), found("value")) == ({tagged}, {approved}, set())
    Environment.objects.update(name="eu-live")
    assert found("eu-live") == {tagged, approved}
    assert "Deployment · shop · eu-live · prod" in text(signed_in("viewer").get("/"))


def test_a_group_is_one_row_in_the_section_of_its_most_urgent_member(shop):
    halted = MOVING | {"halt_code": "deadline", "halt": "No progress"}
    a_group(shop, "gated", web={}, worker={})
    a_group(shop, "stuck", cart=MOVING, till=halted, done=ended() | {"emergency": "override"})
    a_group(shop, "over", mail=ended(), post=ended())
    client = signed_in("approver")
    page = client.get("/")

    assert sections(page) == [("waiting", ["gated"]), ("attention", ["stuck"]), ("ended", ["over"])]
    assert "Needs attention 1 Group stuck 3 releases in prod" in text(page)
    assert "till: No progress" in text(page)
    assert sections(client.get("/?q=cart")) == [("attention", ["stuck"])]
    assert "2 releases in prod" in text(client.get("/?q=mail"))


def test_a_commit_is_one_row_in_each_section_and_opens_to_its_releases(shop):
    for number in range(25):
        a_release(shop, f"app-{number}", commit="4f2a9c1")
    for name in ("slow", "slower"):
        a_release(shop, name, commit="4f2a9c1", **MOVING)
    a_release(shop, "alone", commit="77aa001")
    client = signed_in("approver")
    page = client.get("/")

    assert sections(page) == [("waiting", ["alone", "4f2a9c1"]), ("moving", ["4f2a9c1"])]
    assert "Waiting for you 2" in text(page)
    assert "25 awaiting approval. 2 more of this commit are open" in text(page)
    assert 'href="/review/?commit=4f2a9c1">All 25 releases' in page.text
    Release.objects.filter(commit="4f2a9c1").update(commit="4f2a9c1" + "0" * 33)
    assert sections(client.get("/?commit=4f2a9c1&show=moving")) == [("moving", ["slower", "slow"])]


@pytest.mark.parametrize("fields", [ended, dict])
def test_no_page_limit_cuts_a_group_or_a_commit_in_half(shop, fields):
    groups = [Group.objects.create(team=shop.team, name=f"group-{n}") for n in range(7)]
    for half in ("first", "second"):
        for number, group in enumerate(groups):
            a_release(shop, f"{half}-{number}", group=group, commit="same", **fields())
            a_release(shop, f"{half}-alone-{number}", commit=f"commit-{number}", **fields())
    client = signed_in("viewer")
    first = client.get("/")
    pages = [first, client.get(older(first))]

    names = [name for page in pages for name in sections(page)[0][1]]
    assert names == [f"{kind}-{n}" for n in range(6, -1, -1) for kind in ("commit", "group")]
    assert [text(page).count("2 releases in prod") for page in pages] == [10, 4]


def test_groups_and_commits_take_no_query_each(shop):
    client = signed_in("approver")

    def queries_after_adding(numbers):
        for number in numbers:
            for fields in (ended(), {}):
                a_group(shop, f"group-{number}", web=fields, worker=fields)
                a_release(shop, "alone", **fields)
                for name in ("cart", "till"):
                    a_release(shop, name, commit=f"commit-{number}", **fields)
        with CaptureQueriesContext(connection) as queries:
            assert text(client.get("/")).count(f"-{numbers[-1]} 2 releases") == 4
        return len(queries)

    assert queries_after_adding([0]) == queries_after_adding(range(1, 4)) <= 17
