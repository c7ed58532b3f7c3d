"""Pipelines, groups, whole namespaces, channels and CI accounts in the configuration file."""

import json
import re
from pathlib import Path

import pytest

from dashboard.models import (
    AuditEvent,
    Channel,
    Cluster,
    Delivery,
    Environment,
    Hold,
    Pipeline,
    Team,
)
from dashboard.services.accounts import tokens, users
from dashboard.services.clusters import clusters
from dashboard.services.common import vault
from dashboard.services.common.access import CONSOLE
from dashboard.services.pipelines import definitions, pipelines
from tests.support.pages import a_release, a_workload

MANUAL = Path(__file__).parents[3] / "docs/configuration-file.md"
EXAMPLE = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
SLACK = "https://hooks.slack.com/services/T000/B000/s3cr3t"
HOOK, KEY = "https://log.example.com/s3cr3t", "s3cr3t00" * 4


@pytest.fixture
def apply(command):
    def run(text, *flags, status=0):
        said = command("apply", "-f", "-", *flags, input=text, status=status).output
        assert "s3cr3t" not in said + str([*AuditEvent.objects.values()])
        return said

    return run


@pytest.fixture
def secrets(monkeypatch, tmp_path):
    monkeypatch.setenv("SLACK_URL", SLACK)
    monkeypatch.setenv("DEPLOY_LOG_URL", HOOK)
    monkeypatch.chdir(tmp_path)
    Path("deploy-log.key").write_text(f"{KEY}\n")


@pytest.fixture
def example(apply, secrets):
    """The manual's example without its holds, which need a cluster that answers."""
    for name in ("staging", "prod-eu", "prod-us"):
        Cluster.objects.create(name=name)
    return re.sub(r" +holds: .*\n( {10}.*\n)*", "", EXAMPLE)


def team(**keys):
    return json.dumps({"teams": [{"name": "shop", **keys}]})


def stages():
    return {p.name: definitions.in_words(pipelines.specs_of(p)) for p in Pipeline.objects.all()}


def pipeline(name, *environments):
    return {"name": name, "stages": [{"environments": [each]} for each in environments]}


def sealed(name):
    return vault.unseal(Channel.objects.get(name=name).sealed)


def test_the_manuals_example_applies_whole_and_once(apply, secrets, rig, kube):
    text = re.sub(r"cluster: \S+", "cluster: test", EXAMPLE)
    for suffix in ("staging", "eu", "us"):
        text = text.replace("[shop]", f"[{kube.namespace}-{suffix}]", 1)
    rows = AuditEvent.objects.count()
    planned = apply(text, "--dry-run")
    assert (AuditEvent.objects.count(), Hold.objects.count(), stages()) == (rows, 0, {})
    assert (Channel.objects.count(), Environment.objects.count()) == (0, 1)

    done = apply(text)
    # Loading Apprise may log a warning first.
    assert planned.endswith(
        done.replace("Made 14 changes", "Would make 14 changes. Nothing was changed")
    )
    assert stages() == {"main": "staging (soak 30m) → prod-eu + prod-us"}
    assert [(each.whole_namespace, each.group, each.order) for each in Hold.objects.all()] == [
        (True, "storefront", 1),
        (False, "storefront", 0),
    ] * 2
    assert sealed("releases") == {"address": SLACK, "secret": None}
    assert sealed("deploy-log") == {"address": HOOK, "secret": KEY}
    assert [(each.events[:2], each.environments) for each in Channel.objects.all()] == [
        (["halted", "finished"], []),
        (["approval_needed", "reminder"], ["prod-eu", "prod-us"]),
    ]
    rows = AuditEvent.objects.count()
    assert apply(text).startswith("Nothing to change.")
    assert AuditEvent.objects.count() == rows


def test_a_fault_names_its_line_quotes_no_secret_and_changes_nothing(apply, example):
    users.add_user(CONSOLE, "alice")
    Path("empty").write_text("\n")
    Path("binary").write_bytes(b"s3cr3t\xff")
    rows, slack = AuditEvent.objects.count(), "{env: SLACK_URL}"
    for old, new, where, cause in [
        ("shop-ci: releaser", "shop-ci: approver", "shop-ci", "viewer or a releaser"),
        ("shop-ci", "Alice", "Alice", "alice is a person"),
        ("    ciA", "    members: {Shop-CI: viewer}\n    ciA", "shop-ci", "on line 3 already"),
        ("[staging]", "[stage]", "name: main", "no environment 'stage', which stage 1"),
        ("[staging]", "[staging, prod-us]", "name: main", "That is a cycle"),
        ("[staging]", "[]", "name: main", "Stage 1 has no environment"),
        ("30m", "30", "soak", "needs a unit"),
        ("30m", "", "soak", "empty"),
        ("30m", '""', "soak", "a value is needed"),
        ("soak: 30m", "auto_forward: true", "auto_forward", "did you mean 'autoForward'"),
        ("SLACK_URL", "UNSET_URL", "UNSET_URL", "UNSET_URL is not set"),
        ("SLACK_URL", f'"{SLACK}"', "address", "name of a variable"),
        (slack, f'{{file: "{SLACK}"}}', "address", "path of a file"),
        (slack, f'{{"{SLACK}"}}', "address", "expected text"),
        (slack, "ftp://s3cr3t", "address", "Apprise URL"),
        (f"address: {slack}", f"{SLACK}: x", "hooks.slack", "unknown key"),
        (f"address: {slack}", "", "name: releases", "needs an `address`"),
        ("apprise", SLACK, "kind", "expected apprise"),
        ("    channels:\n", f"    channels:\n      - {SLACK}\n", "hooks.slack", "needs `name`"),
        ("name: deploy-log", "name: releases #2", "#2", "already"),
        ("kind: webhook", "kind: apprise", "secret", "only a webhook"),
        ("deploy-log.key", "missing", "secret", "No such file"),
        ("deploy-log.key", "empty", "secret", "is empty"),
        ("deploy-log.key", "binary", "secret", "not a text file"),
        ("{file: deploy-log.key}", "s3cr3t", "secret", "24 to 64 bytes"),
        ("secret: {file: deploy-log.key}", "", "name: deploy-log", "openssl rand"),
        ("halted]", "halt]", "events", "did you mean 'halted'"),
        ("[finished, halted]", "[]", "events", "one or more"),
        (
            "events: [finished, halted]",
            "environments: [qa]",
            "name: deploy-log",
            "no environment 'qa'",
        ),
        ("events: [finished, halted]", "environments: #2", "#2", "empty"),
    ]:
        text = example.replace(old, new)
        line = text[: text.index(where)].count("\n") + 1
        said = apply(text, status=2)
        assert (f"line {line}," in said, cause in said) == (True, True), said
    assert (AuditEvent.objects.count(), Team.objects.count()) == (rows, 0)


def test_two_pipelines_are_reversed_at_once_but_not_one_alone(apply, example):
    apply(example)
    forth, back = ("staging", "prod-eu"), ("prod-eu", "staging")
    apply(team(pipelines=[pipeline("main", *forth), pipeline("side", *forth)]))
    before, ids = stages(), [*Pipeline.objects.values_list("pk")]
    assert before["main"] == "staging → prod-eu"

    said = apply(team(pipelines=[pipeline("main", *back)]), status=2)
    assert "prod-eu is before staging in main" in said
    assert "staging is before prod-eu in side" in said
    assert stages() == before

    apply(team(pipelines=[pipeline("main", *back), pipeline("side", *back)]))
    assert stages() == dict.fromkeys(before, "prod-eu → staging")
    assert [*Pipeline.objects.values_list("pk")] == ids
    row = AuditEvent.objects.filter(action="pipeline_changed").latest("pk")
    assert [row.data[when]["stages"][0]["environments"] for when in ("before", "after")] == [
        ["staging"],
        ["prod-eu"],
    ]
    assert apply(team(pipelines=[])) == "Nothing to change.\n"


def test_a_release_waits_throughout_while_its_stage_moves_to_another_pipeline(apply, example):
    apply(example)
    eu, us = ("staging", "prod-eu"), ("staging", "prod-us")
    apply(team(pipelines=[pipeline("main", *eu), pipeline("side", *us)]))
    a_workload(Environment.objects.get(name="staging"))
    release = a_release(Environment.objects.get(name="prod-eu"))

    def after(*listed):
        apply(team(pipelines=listed))
        release.refresh_from_db()
        return release.reason_code, Delivery.objects.filter(event="approval_needed").count()

    assert after(pipeline("main", *us), pipeline("side", *eu)) == ("upstream", 0)
    assert after(pipeline("side", *us)) == ("approval", 1)


def test_a_stage_forwards_when_asked_and_cannot_be_another_teams(apply, example):
    apply(example.replace("soak: 30m", "autoForward: yes"))
    first = pipelines.specs_of(Pipeline.objects.get())[0]
    assert (first.soak, first.auto_forward) == (0, True)
    other = Team.objects.create(name="other")
    clusters.give_namespaces(CONSOLE, Cluster.objects.first(), other, "theirs", ["theirs"])
    said = apply(team(pipelines=[pipeline("main", "staging", "theirs")]), status=2)
    assert "Team shop has no environment 'theirs'" in said


def test_a_channel_changes_in_place_and_keeps_what_the_file_omits(apply, example):
    apply(example)
    before = Channel.objects.get(name="deploy-log")

    def change(status=0, **keys):
        entry = {"name": "deploy-log", "kind": "webhook"} | keys
        return apply(team(channels=[entry]), status=status)

    assert change() == change(events=["halted", "finished"]) == "Nothing to change.\n"
    assert "): halted, finished in staging\n" in change(remindMinutes=5, environments=["staging"])
    assert sealed("deploy-log") == {"address": HOOK, "secret": KEY}
    assert "; new address\n" in change(address=f"{HOOK}/2")
    Path("new.key").write_text(f"whsec_{KEY * 2}\r\n", encoding="utf-16")
    assert "; new secret\n" in change(secret={"file": "new.key"})
    assert sealed("deploy-log") == {"address": f"{HOOK}/2", "secret": f"whsec_{KEY * 2}"}
    now = Channel.objects.get(pk=before.pk)
    assert (now.events, now.remind_minutes, now.environments) == (before.events, 5, ["staging"])

    assert "needs an `address`" in change(status=2, kind="apprise")
    change(kind="apprise", address=SLACK, environments=[])
    assert sealed("deploy-log") == {"address": SLACK, "secret": None}
    assert Channel.objects.values_list("hint", "environments").get(pk=before.pk) == ("Slack", [])
    assert AuditEvent.objects.filter(action="channel_changed").count() == 5


def test_a_ci_account_gets_its_token_from_the_command_that_apply_prints(apply, command):
    text = team(ciAccounts={"shop-ci": "releaser"})
    printed = re.search(r"`rolloutweb (.*)`", apply(text))[1]
    actor = tokens.authenticate(command(*printed.split()).stdout.strip(), "test")
    assert (actor.name, actor.machine) == ("shop-ci", True)
    assert apply(text) == "Nothing to change.\n"
    assert "viewer (was releaser)" in apply(team(ciAccounts={"SHOP-CI": "viewer"}))
    stolen = text.replace('"shop"', '"other"')
    assert "CI account of another team" in apply(stolen, status=2)


def holding(*holds, namespace):
    environment = {"name": "test", "cluster": "test", "namespaces": [namespace]}
    return team(environments=[environment | {"holds": [{"plan": [1]} | each for each in holds]}])


@pytest.mark.parametrize(
    ("hold", "cause"),
    [
        ({}, "give either"),
        ({"kind": "deploy"}, "give either"),
        ({"selector": None}, "give either"),
        ({"selector": ""}, "a value is needed"),
        ({"wholeNamespace": False}, "give either"),
        ({"wholeNamespace": True, "selector": "a=b"}, "give either"),
        ({"wholeNamespace": True, "selector": None}, "empty"),
        ({"wholeNamespace": True, "kind": None}, "empty"),
        ({"selector": "a=b", "group": None}, "empty"),
        ({"selector": "a=b", "group": "my shop"}, "not a valid group name"),
        ({"selector": "a=b", "order": 1}, "only within a group"),
        ({"selector": "a=b", "group": "shop", "order": -1}, "negative"),
    ],
)
def test_an_unclear_hold_is_refused(apply, hold, cause):
    assert cause in apply(holding(hold, namespace="shop"), status=2)


def test_a_group_is_changed_only_when_the_file_names_one(apply, rig, kube):
    def applied(**keys):
        apply(holding({"wholeNamespace": True, "kind": "sts"} | keys, namespace=kube.namespace))
        return Hold.objects.values_list("kind", "group", "order").get()[1:]

    assert applied(group="shop", order=2) == applied() == applied(plan=[2]) == ("shop", 2)
    assert applied(group="shop") == ("shop", 0)
    assert applied(group="") == ("", 0)
    assert AuditEvent.objects.filter(summary__startswith="Moved the hold on all Stat").count() == 2


def test_every_run_warns_of_a_workload_that_leaves_a_wider_holds_group(apply, rig, kube):
    kube.workload("Deployment", replicas=1)
    kube.kubectl("label", "deploy/web", "tier=web")
    named, wide = {"workloads": ["deploy/web"]}, {"selector": "tier=web", "group": "shop"}
    text = holding(named, wide, namespace=kube.namespace)
    for flags in (["--dry-run"], [], []):
        assert "web do not ship with group shop" in apply(text, *flags)
    text = holding(named | {"group": "shop"}, wide, namespace=kube.namespace)
    said = apply(text)
    assert ("from no group to group shop" in said, "not ship" in said) == (True, False)
