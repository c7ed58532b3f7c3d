"""What one earlier environment's history says about a version."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from dashboard.engine import upstream, versions
from dashboard.engine.upstream import Place
from dashboard.engine.versions import Attempt, Fate, Version

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)
FATES = {"": Fate.SUCCEEDED, "?": Fate.UNDER_WAY, "!": Fate.HALTED, "<": Fate.ROLLED_BACK}
FATES["~"] = Fate.REPLACED


def history(text):
    """From words like "v2+b@abc!": the tag, a configuration, a commit and the fate.

    Each attempt takes an hour, and the last ends an hour before NOW.
    """
    found, stable, words = [], {}, text.split()
    for age, word in zip(range(len(words), 0, -1), words, strict=True):
        digest, _, commit = word.rstrip("?!<~").partition("@")
        fate = FATES[word[-1] if word[-1] in FATES else ""]
        images, ended_at = {"app": f"app:{digest.partition('+')[0]}"}, NOW - age * HOUR
        attempt = Attempt(images, stable, digest, ended_at - HOUR, fate, commit=commit)
        found.append(attempt if attempt.open else replace(attempt, ended_at=ended_at))
        stable = images if fate is Fate.SUCCEEDED else stable
    return found


def version(word, **fields):
    """A release from v1, written like a word of `history`."""
    digest, _, commit = word.partition("@")
    tag, _, config = digest.partition("+")
    fields = {"arrived_at": NOW - HOUR} | fields
    return Version({"app": f"app:{tag}"}, {"app": "app:v1"}, commit, bool(config), **fields)


def verdict(wanted, staging, **place):
    place = Place("staging", history(staging), **place)
    found = upstream.failure(wanted, place) or upstream.obstacle(wanted, place, NOW, outside=True)
    return f"{'halts' if found.failed else 'waits'}: {found.reason.text}" if found else "passes"


@pytest.mark.parametrize(
    ("release", "staging", "expected"),
    [
        ("v2", "v1 v2", "passes"),
        ("v2", "v1 v2 v3", "passes"),
        ("v2", "v1 v2 v3?", "passes"),
        ("v2", "v1 v2 v3<", "passes"),
        ("v2", "v1 v2< v2", "passes"),
        ("v2", "v1 v2 v1<", "passes"),  # the revert was refused
        ("v2", "v1 v2 v1 v2", "passes"),
        ("v2", "v1", "waits: Waiting for this version to be released"),
        ("v3", "v1 v2", "waits: Waiting for this version to be released"),
        ("v2", "v1 v2?", "waits: Waiting for this version to succeed"),
        ("v2", "v1 v2 v2+b?", "waits: Waiting for a pending change"),
        ("v2", "v1 v2!", "halts: This version has halted"),
        ("v2", "v1 v2<", "halts: This version was rolled back"),
        ("v2", "v1 v2< v3", "halts: This version was rolled back"),
        ("v2", "v1 v2 v1?", "halts: This version was reverted"),
        ("v2", "v1 v2 v3 v1", "halts: This version was reverted"),
        ("v2", "v1 v2 v3 v2 v1", "halts: This version was reverted"),
        ("v2", "v1 v2~ v3", "halts: This version can no longer succeed"),
        # Commits
        ("v2@b", "v1@a v2-staging@b", "passes"),
        ("v2@c", "v1@a v2@b", "passes"),  # promoted by a later commit
        ("v2@c", "v1@a v2@b<", "halts: This version was rolled back"),
        ("v2@b", "v1@a v2@b< v2", "passes"),  # a person tried it again
        ("v2+b@c", "v1@a v2@b v2+b@c?", "waits: Waiting for this version to succeed"),
        ("v2+b@b", "v1@a v2+b@b< v2+c@c", "halts: This version was rolled back"),
        ("v2+b@b", "v1@a v2+b@b~ v2+c@c", "halts: This version can no longer succeed"),
        ("v1+b@b", "v1@a v1+b@b v1@c", "halts: This version was reverted"),
        ("v2@c", "v1@a v2@b< v3@c", "halts: This version was rolled back"),
        ("v2@c", "v1@a v2@b v3@c<", "passes"),  # one commit moves each stage on by one version
        # Configuration alone
        ("v1+b", "v1 v1+b~ v1", "halts: This version was reverted"),
        ("v1+b", "v1", "passes"),
        ("v1+b", "v1 v1+b", "passes"),
        ("v1+b", "v1 v1+b v1 v1+b", "passes"),
        ("v1+b@c", "v1@a v1+x@b<", "passes"),
        ("v1+b", "v1 v1+b?", "waits: Waiting for this version to succeed"),
        ("v1+b", "v1 v2?", "waits: Waiting for a pending change"),
        ("v1+b", "v1 v2", "waits: Waiting for this version to be released"),
        ("v1+b", "v1 v1+b<", "halts: This version was rolled back"),
        ("v1+b", "v1 v1+b v1", "halts: This version was reverted"),
        ("v2+b", "v1 v2 v2+b<", "halts: This version was rolled back"),
    ],
)
def test_only_the_versions_own_success_lets_it_pass(release, staging, expected):
    assert verdict(version(release), staging).startswith(expected)


@pytest.mark.parametrize(
    ("staging", "place", "expected"),
    [
        ("v1 v2", {"soak": 3600}, "passes"),
        ("v1 v2", {"soak": 3601}, "waits: This version soaks in staging until 01 Jan 00:00:01"),
        ("v1 v2 v3", {"soak": 3600}, "passes"),
        ("v1 v2 v3", {"soak": 3601}, "halts: This version was replaced in staging before its soak"),
        ("v1 v2", {"replicas": 4, "ready": 2}, "passes"),
        ("v1 v2", {"replicas": 4, "ready": 1}, "waits: Waiting for this version to recover"),
        ("v1 v2", {"stale": True, "contacted_at": NOW - HOUR}, "passes"),
        ("v1 v2", {"stale": True, "contacted_at": NOW - HOUR, "soak": 1}, "waits: Waiting for con"),
    ],
)
def test_a_version_must_be_seen_to_last_its_soak_time(staging, place, expected):
    assert verdict(version("v2"), staging, **place).startswith(expected)


def test_a_change_from_outside_gives_the_earlier_stage_time_to_get_it_too():
    assert verdict(version("v1+b", arrived_at=NOW), "v1").startswith("waits: Waiting a moment")
    assert verdict(version("v2@b", arrived_at=NOW), "v1 v2@b") == "passes"


def test_a_change_of_configuration_gets_no_credit_for_an_earlier_soak():
    wanted, staging = version("v1+b@b", arrived_at=NOW - HOUR / 2), "v1@a"
    assert verdict(wanted, staging, soak=1801).startswith("waits: This version soaks")
    assert verdict(wanted, staging, soak=1800) == "passes"
    silent = {"stale": True, "contacted_at": NOW - HOUR}
    assert verdict(version("v2", arrived_at=NOW - HOUR / 2), "v1 v2", **silent).startswith("waits")


@pytest.mark.parametrize(
    ("health", "expected"),
    [
        ({"idle_since": NOW - HOUR / 4}, None),  # as when staging sleeps at night
        ({"idle_since": NOW - HOUR}, "had stopped running"),
        ({"idle_since": NOW - HOUR / 4, "unready": True}, "lost most of its ready pods"),
    ],
)
def test_scaling_to_zero_hides_neither_a_fault_nor_an_unfinished_soak(health, expected):
    *before, last = history("v1 v2")
    place = Place("staging", [*before, replace(last, **health)], 1800, replicas=0, ready=0)
    found = upstream.obstacle(version("v2"), place, NOW, outside=False)
    assert expected in found.reason.text if expected else found is None


def test_an_old_or_a_later_failure_of_configuration_is_another_change():
    assert verdict(version("v1+b", arrived_at=NOW + 24 * HOUR), "v1 v1+x<").startswith("waits")
    place = Place("staging", history("v1 v1+b v1+x<"))
    assert upstream.failure(version("v1+b", arrived_at=NOW + 24 * HOUR), place) is None
    assert upstream.failure(version("v1+b", opened_at=NOW - 2.5 * HOUR), place) is None
    assert upstream.failure(version("v1+b"), place).failed


def test_a_success_without_pods_proves_nothing():
    *before, last = history("v1 v2")
    place = Place("staging", [*before, replace(last, had_pods=False)])
    assert "had no pod" in upstream.obstacle(version("v2"), place, NOW, outside=False).reason.text


DIGEST, OTHER = "@sha256:" + "a" * 64, "@sha256:" + "b" * 64


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("web:1", "eu.example:5000/shop-prod/web:1", True),
        ("example:5000/web", "web:latest", True),
        (f"web:1{DIGEST}", "web:1", True),
        (f"web:1{DIGEST}", f"web{DIGEST}", True),
        (f"web:1{DIGEST}", f"web:1{OTHER}", False),
        (f"web{DIGEST}", "web", False),
        ("web:1", "web:10", False),
        ("web:1", "worker:1", False),
    ],
)
def test_images_are_the_same_whatever_their_registry(one, other, same):
    assert versions.same_image(one, other) is versions.same_image(other, one) is same


def test_every_image_that_a_release_changes_must_have_run_upstream():
    before, staging = {"app": "app:v1", "proxy": "proxy:1"}, {"main": "app:v2"}
    assert versions.has(staging, Version(before | {"app": "app:v2"}, before))
    assert not versions.has(staging, Version({"app": "app:v2", "proxy": "proxy:2"}, before))
    assert not versions.has(staging, Version(before | {"app": "other:v2"}, before))
