import json

from tests.support.waiting import wait_for


def is_frozen(kube, name="web"):
    return kube.get("deployments", name)["spec"].get("paused", False)


def test_a_held_workload_is_listed_restarted_and_let_go(cli, kube):
    kube.workload("Deployment", "web", replicas=2)
    here = ["-n", kube.namespace]
    added = cli("hold", "add", "deploy/web", *here, "--batches", "1,100%", "-o", "json")
    assert is_frozen(kube)
    hold = str(json.loads(added.stdout)["id"])
    assert cli("hold", "list", *here).stdout.splitlines()[1].split()[0] == hold
    row = cli("workload", "list", "deploy", *here).stdout.splitlines()[1].split()
    assert row[2:6] + row[7:] == ["Deployment/web", "2/2", hold, "-", "app=app:v1", "-"]
    assert "On a held Deployment, `helm --wait` and `--atomic` succeed" in added.stderr
    assert "`kubectl rollout undo` and `restart` are refused" in added.stderr
    assert f"release wait deploy/web -n {kube.namespace}\n" in added.stderr
    assert "DaemonSet" not in added.stderr

    change = ["hold", "change", "deploy/web", *here, "--batches", "100%"]
    assert cli(*change).exit_code == 1
    assert "1 approval" in cli(*change, "--dry-run", user="approver").stdout
    assert "batches of 100% (before: 1, 100%)" in cli(*change, user="approver").stdout
    assert "with no gate" in cli("workload", "restart", "deploy/web", *here, "--dry-run").stdout

    before = {pod["metadata"]["name"] for pod in kube.pods()}
    assert cli("workload", "restart", "deploy/web", *here, "--wait").exit_code == 0
    assert kube.images() == {"app:v1": 2}
    assert before.isdisjoint(pod["metadata"]["name"] for pod in kube.pods())

    assert "Would lift" in cli("hold", "lift", hold, "--dry-run").stdout
    lifted = cli("hold", "lift", "deploy/web", *here, user="approver")
    assert "Its template stays as it is, and no pod is replaced" in lifted.stdout
    wait_for(lambda: not is_frozen(kube))
    assert cli("hold", "lift", hold, user="approver").exit_code == 1


def test_one_workload_is_detached_from_a_hold_by_selector(cli, kube):
    for name in ("web", "shop"):
        kube.workload("Deployment", name, replicas=1)
        kube.patch("deployments", name, {"metadata": {"labels": {"tier": "front"}}})
    here = ["-n", kube.namespace]
    add = ["hold", "add", *here, "--batches", "100%", "-l"]
    assert "covers no workload" in cli(*add, "tier=back", "--dry-run").stderr
    assert cli(*add, "tier=front", "--dry-run").stdout.count("1 approval") == 2
    added = cli(*add, "tier=front")
    assert (added.exit_code, added.stdout.count("the hold is in force")) == (0, 2)

    assert cli("workload", "detach", "deploy/web", *here, user="approver").exit_code == 0
    wait_for(lambda: not is_frozen(kube))
    assert is_frozen(kube, "shop")
    shown = cli("hold", "show", added.stdout.split()[2]).stdout
    assert "shop: the hold is in force" in shown
    assert "web: not covered" in shown

    kube.kubectl("set", "image", "deploy/shop", "app=app:next")
    found = wait_for(lambda: cli("workload", "list", *here, "--search", "next").stdout)
    assert found.splitlines()[1].split()[-2:] == ["app=app:v1", "app=app:next"]


def test_a_whole_namespace_is_held_in_a_group_which_is_then_changed(cli, kube):
    kube.workload("Deployment", "web", replicas=1)
    add = ["hold", "add", "-n", kube.namespace, "--batches", "100%"]
    for unclear in (
        [],
        ["deploy"],
        ["-l", ""],
        ["deploy/", "--all"],
        ["--all", "-l", "a=b"],
        ["--all", "--group", ""],
        ["--all", "--order", "1"],
    ):
        assert cli(*add, *unclear).exit_code == 2
    added = cli(*add, "deploy", "--all", "--group", "shop", "--order", "2").stdout
    assert f"all Deployments in {kube.namespace} on sandbox, in group shop with order 2" in added
    assert is_frozen(kube)
    row = cli("hold", "list").stdout.splitlines()[1].split()
    assert {"(all)", "shop", "2"} <= set(row[4:])

    change = ["hold", "change", row[0]]
    assert cli(*change, user="approver").exit_code == 2
    planned = cli(*change, "--no-group", "--dry-run", user="approver")
    assert "dry run" in planned.stderr
    changed = cli(*change, "--order", "1", user="approver").stdout
    assert "has group shop with order 1 (before: group shop with order 2)" in changed
    assert "in group shop with order 1" in cli("hold", "show", row[0]).stdout
    assert "now has no group" in cli(*change, "--no-group", user="approver").stdout
