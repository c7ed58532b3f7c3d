import json
import re
from pathlib import Path

import pytest

from dashboard.models import AuditEvent, Claim, Cluster, Environment, Hold, Membership, Team
from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE
from dashboard.services.releases import saved_plans
from tests.support.rig import auto

MANUAL = Path(__file__).parents[3] / "docs/configuration-file.md"
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[1]


@pytest.fixture
def people(transactional_db):
    for name in ("alice", "bob"):
        users.add_user(CONSOLE, name)


def test_the_manuals_example_applies_whole_and_once_and_changes_in_place(
    rig, kube, command, people
):
    text = EXAMPLE.replace("prod", "test").replace("[shop]", f"[{kube.namespace}]")
    rows = AuditEvent.objects.count()
    missing = command("apply", "-f", "-", input=text, status=2).output
    assert re.findall(r"line 19, .*There is no (\w+)", missing) == ["Deployment", "StatefulSet"]
    kube.workload("Deployment", replicas=1)
    kube.workload("StatefulSet", "db", replicas=1)
    planned = command("apply", "-f", "-", "--dry-run", input=text).stdout.splitlines()
    assert (AuditEvent.objects.count(), Hold.objects.count()) == (rows, 0)

    done = command("apply", "-f", "-", input=text).stdout.splitlines()
    assert (done[:-1], done[-1]) == (planned[:-1], "Made 7 changes.")
    rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)
    assert Membership.objects.get(user__username="bob").role == "approver"
    assert Environment.objects.get().policy["approval_expiry"] == 4 * 3600
    rows = AuditEvent.objects.count()
    assert command("apply", "-f", "-", input=text).stdout == "Nothing to change.\n"
    assert AuditEvent.objects.count() == rows

    holds = list(Hold.objects.values_list("pk", flat=True))
    less = re.sub(r".*(bob|no_self|selector|\[1, 100%\]).*\n", "", text)
    less = less.replace("30%", "50%").replace("approvers: 2", "approvers: 1")
    assert "Made 4 changes" in command("apply", "-f", "-", input=less).output
    assert list(Hold.objects.filter(lifted_at=None).values_list("pk", flat=True)) == holds
    assert "50%" in str(Hold.objects.get(name="web").plan)
    assert AuditEvent.objects.filter(action="hold_changed", actor=CONSOLE.name).count() == 2
    assert Environment.objects.get().policy["no_self_approval"]
    assert Membership.objects.filter(user__username="bob").exists()
    command("audit", "verify")


def test_a_fault_names_its_line_and_nothing_before_it_is_kept(command, people):
    Cluster.objects.create(name="prod")
    rows = AuditEvent.objects.count()
    for old, new, line, cause in [
        ("members:", "member:", 3, "did you mean 'members'"),
        ("bob: approver", "bob: aprover", 5, "did you mean 'approver'"),
        ("bob:", "carol:", 5, "no user 'carol'"),
        ("30%", "130%", 8, "over 100%"),
        ("cluster: prod", "cluster: stage", 12, "no cluster 'stage'"),
        ("[shop]", "[Shop]", 13, "not a valid namespace"),
        ("approvers: 2", "approvers: two", 15, "not a whole number"),
        ("no_self_approval: true", "no_self_approval:", 16, "empty"),
        ("4h", "soon", 17, "not a duration"),
        ("sts/db", "db", 19, "KIND/NAME"),
        ("sts/db", "deployment/web", 19, "already"),
        ("plan: careful", "plan: carefull", 20, "no saved plan"),
        ("tier=backend", "tier=a b", 21, "label requirement"),
        ("tier=backend", "tier=backend\n            namespace: other", 21, "no namespace other"),
    ]:
        said = command("apply", "-f", "-", input=EXAMPLE.replace(old, new), status=2).output
        assert f"line {line}," in said
        assert cause in said
    assert "names no team" in command("apply", "-f", "-", input="", status=2).output
    assert (AuditEvent.objects.count(), Team.objects.count()) == (rows, 0)


def test_a_new_team_gets_its_environment_and_another_cannot_take_it(command):
    Cluster.objects.create(name="prod")
    text = "teams: [{name: %s, environments: [{name: live, cluster: prod, namespaces: [a, b]}]}]"
    assert "Made 4 changes" in command("apply", "-f", "-", input=text % "one").output
    assert "Team one has" in command("apply", "-f", "-", input=text % "two", status=1).output
    assert [str(name) for name in Team.objects.get().environments.get().namespaces.all()] == [*"ab"]


def test_every_run_names_a_workload_whose_manifest_would_lift_its_hold(rig, kube, command, people):
    text = EXAMPLE.replace("prod", "test").replace("[shop]", f"[{kube.namespace}]")
    kube.workload("Deployment", replicas=1, paused=False)
    kube.workload("StatefulSet", "db", replicas=1)
    assert "web: Not protected" in command("apply", "-f", "-", input=text, status=1).stderr
    rig.until(lambda: Claim.objects.filter(phase="held").count() == 2)
    again = command("apply", "-f", "-", input=text, status=1)
    assert (again.stdout, "web: Not protected" in again.stderr) == ("Nothing to change.\n", True)


def holding(kube, selector, plan):
    environment = {"name": "test", "cluster": "test", "namespaces": [kube.namespace]}
    environment["holds"] = [{"selector": each, "plan": plan} for each in selector]
    return json.dumps({"teams": [{"name": "shop", "environments": [environment]}]})


def test_a_selector_is_the_same_hold_in_any_spelling(command, rig, kube):
    said = command("apply", "-f", "-", input=holding(kube, ["c=d,a = b"], [1])).output
    assert "with a=b,c=d: This hold covers no workload" in said
    Hold.objects.update(selector="c == d, a=b")
    said = command("apply", "-f", "-", input=holding(kube, ["a==b,c=d"], [1])).output
    assert ("Nothing to change" in said, "covers no workload" in said) == (True, True)
    twice = holding(kube, ["a=b", "a = b"], [1])
    assert "already" in command("apply", "-f", "-", input=twice, status=2).output


def test_a_releaser_cannot_weaken_a_hold_through_its_saved_plan(command, rig, kube):
    text, team = holding(kube, ["a=b"], "careful"), rig.environment.team
    saved_plans.save_plan(rig.releaser, team, "1,100%", "careful")
    command("apply", "-f", "-", input=text)
    before = Hold.objects.get().plan
    saved_plans.save_plan(rig.releaser, team, auto("100%"), "careful")
    assert "keeps its copy" in command("apply", "-f", "-", input=text).output
    assert Hold.objects.get().plan == before


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (
            "environments: [{name: test, cluster: test, policy: {approval_expiry: 4}}]",
            "needs a unit",
        ),
        ("plans: {careful: {batches: [1], checks: [{hook: nowhere}]}}", "endpoint 'nowhere'"),
    ],
)
def test_a_value_that_would_mislead_later_is_refused(rig, command, people, keys, cause):
    text = f"teams:\n  - name: shop\n    {keys}\n"
    assert cause in command("apply", "-f", "-", input=text, status=2).output


def test_a_member_named_in_another_case_is_added_once(command, people):
    text = "teams: [{name: shop, members: {ALICE: approver}}]"
    command("apply", "-f", "-", input=text)
    assert command("apply", "-f", "-", input=text).stdout == "Nothing to change.\n"
