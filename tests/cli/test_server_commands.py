"""The server commands: as processes where starting up is the point, and otherwise in this one."""

import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.contrib.auth.models import User

from dashboard.models import Cluster, Membership
from rolloutweb.sandbox.identity import free_port
from tests.support.server import Installation


def roles_of(name):
    return [each.role for each in Membership.objects.filter(user__username=name)]


def add_cluster(run, name, path, *more):
    return run("cluster", "add", name, "--kubeconfig", path, "--team", "shop", *more)


def test_several_first_commands_at_once_succeed_and_leave_no_secret_readable(tmp_path, sandbox):
    fresh = Installation(tmp_path / "data")
    with ThreadPoolExecutor() as pool:
        users = [pool.submit(fresh.run, "user", "add", name, "--team", "shop") for name in "ab"]
        done = add_cluster(
            fresh.run, "main", sandbox.kubeconfig, "--namespaces=default, kube-public"
        )
    assert [each.result().returncode for each in users] == [0, 0], [e.result() for e in users]
    assert (done.returncode, done.stderr) == (0, "")
    assert "namespaces default, kube-public" in done.stdout

    path = fresh.directory / "rolloutweb.sqlite3"
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("SELECT count(*) FROM dashboard_membership").fetchone() == (2,)
    assert path.stat().st_mode & 0o077 == 0
    stored = b"".join(path.read_bytes() for path in fresh.directory.iterdir())
    assert sandbox.url.encode() in stored
    assert sandbox.identity.token.encode() not in stored
    assert fresh.run("audit", "verify").returncode == 0


def test_a_password_is_read_from_standard_input_without_its_line_ending(command):
    done = command("user", "add", "op", "--operator", "--password-stdin", input=" pass word\r\n")
    assert (done.stdout, done.stderr) == ("Added user op: operator.\n", "")
    assert User.objects.get(is_superuser=True).check_password(" pass word")


def test_without_a_role_a_new_member_views_and_an_old_one_keeps_theirs(command):
    done = command("user", "add", "member", "--team", "shop")
    assert roles_of("member") == ["viewer"]
    assert "has no password" in done.stderr
    command("user", "add", "member", "--team", "shop", "--role", "approver")
    command("user", "add", "member", "--team", "shop")
    assert roles_of("member") == ["approver"]


@pytest.mark.parametrize(
    ("args", "typed", "cause"),
    [
        (["user", "add", "refused", "--role", "admin"], "", "--role needs --team"),
        (["user", "add", "refused", "--password-stdin"], "", "has no password"),
        (["user", "add", "refused", "--password-stdin"], "short\n", "too short"),
        (["user", "add", "refused", "--team", "two words"], "", "is not a valid team name"),
        (["token", "create", "refused"], "", "There is no user 'refused'"),
        (["cluster", "add", "c", "--team=t", "--kubeconfig=absent"], "", "Cannot read absent"),
        (["cluster", "add", "c", "--team=t", "--kubeconfig=k", "--namespaces="], "", "names no"),
    ],
)
def test_bad_input_names_the_cause(command, args, typed, cause):
    done = command(*args, input=typed)
    assert (done.exit_code, done.stdout) == (2, "")
    assert cause in done.stderr


def test_a_data_directory_or_database_that_cannot_be_used_is_named(tmp_path):
    (tmp_path / "file").touch()
    done = Installation(tmp_path / "file" / "data").run("audit", "verify")
    assert done.stderr == f"Error: Cannot use {tmp_path}/file/data: Not a directory.\n"
    url = f"postgres://user:hidden@127.0.0.1:{free_port()}/releases"
    done = Installation(tmp_path, DATABASE_URL=url).run("audit", "verify")
    assert done.stderr.startswith("Error: Cannot use the database releases")
    assert "hidden" not in done.stderr


@pytest.mark.parametrize("variable", ["DATABASE_URL", "REDIS_URL"])
def test_a_malformed_url_is_named(tmp_path, variable):
    done = Installation(tmp_path).run("audit", "verify", **{variable: "localhost"})
    assert (done.returncode, done.stderr.split()[:2]) == (1, ["Error:", variable])


def test_an_unreachable_cluster_is_stored_with_a_warning(command, sandbox, tmp_path):
    config = json.loads(sandbox.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    done = add_cluster(command, "dead", tmp_path / "kubeconfig")
    assert done.exit_code == 0
    assert "Warning: Cluster dead is unreachable" in done.stderr
    assert Cluster.objects.filter(name="dead").exists()


def test_credentials_too_narrow_for_the_watcher_get_a_warning(command, kube):
    rules = [{"apiGroups": ["apps"], "resources": ["*"], "verbs": ["list", "watch"]}]
    limited = kube.sandbox.limited_kubeconfig(rules, kube.namespace)
    done = add_cluster(command, "narrow", limited, "--namespaces", kube.namespace)
    assert f"cannot list and watch pods in namespace {kube.namespace}" in done.stderr
