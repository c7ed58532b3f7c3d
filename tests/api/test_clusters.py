import json

import pytest
import yaml
from django.utils import timezone

from dashboard.kube import errors, rbac
from dashboard.models import Cluster, Environment, Hold, Release
from dashboard.services.clusters import clusters
from rolloutweb.sandbox.identity import free_port
from tests.support.managed import inline
from tests.support.pages import a_release, ended, signed_in, text


def connect(operator, config, **more):
    body = {"name": "prod", "kubeconfig": config, "team": "shop", "namespaces": ["shop"]} | more
    return f"clusters/{operator.post('clusters/', body, 201)['id']}/"


def served_at(sandbox, server):
    config = json.loads(inline(sandbox))
    config["clusters"][0]["cluster"]["server"] = server
    return json.dumps(config)


@pytest.fixture
def prod(operator, sandbox):
    return connect(operator, inline(sandbox))


def test_the_check_lists_what_each_namespace_lacks(operator, sandbox, kube):
    rules = [
        {"apiGroups": ["apps", "apps.kruise.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list", "watch"]},
    ]
    limited = sandbox.limited_kubeconfig(rules, kube.namespace).read_text()
    path = connect(operator, limited, namespaces=[kube.namespace, "default"])

    check = operator.get(f"{path}check/")
    assert (check["ok"], check["version"][:3]) == (False, "v1.")
    assert check["namespaces"][kube.namespace]["required"] == ["pods: patch, delete"]
    assert "configmaps: get" in check["namespaces"][kube.namespace]["optional"]
    assert "deployments.apps: get, list, watch, patch" in check["namespaces"]["default"]["required"]
    page = text(signed_in("operator").get(f"/settings/{path}check/"))
    assert "pods: patch, delete" in page

    operator.ok("PATCH", path, {"kubeconfig": inline(sandbox)})
    assert operator.get(f"{path}check/")["ok"]


def test_a_namespace_that_does_not_exist_is_not_ready(operator, sandbox, kube):
    everywhere = sandbox.limited_kubeconfig(rbac.rules()).read_text()
    path = connect(operator, everywhere, namespaces=[kube.namespace, "mistyped"])
    check = operator.get(f"{path}check/")
    assert (check["ok"], list(check["problems"])) == (False, ["mistyped"])
    page = text(signed_in("operator").get(f"/settings/{path}check/"))
    assert ("no namespace mistyped" in page, page.count("Ready for releases")) == (True, 1)
    assert kube.list("replicasets") == []


def test_a_kubeconfig_without_credentials_is_not_taken_for_connected(operator, sandbox):
    path = connect(operator, inline(sandbox, token=""))
    assert "has no credentials" in operator.get(f"{path}check/")["error"]
    with pytest.raises(errors.Unauthorized):
        clusters.probe(clusters.client_for(Cluster.objects.get()))


def test_a_cluster_that_is_down_is_stored_and_the_check_says_so(operator, sandbox):
    path = connect(operator, served_at(sandbox, f"https://127.0.0.1:{free_port()}"))
    assert "Cluster prod is unreachable" in operator.get(f"{path}check/")["error"]


def test_only_inline_credentials_are_taken(operator, sandbox, tmp_path):
    ran, file = tmp_path / "ran", tmp_path / "file"
    file.write_text("content")
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "touch"}
    for section, key, value in [
        ("user", "exec", plugin | {"args": [str(ran)]}),
        ("user", "auth-provider", {"name": "sample"}),
        ("user", "tokenFile", str(file)),
        ("user", "client-key", str(file)),
        ("user", "client-certificate", str(file)),
        ("cluster", "certificate-authority", str(file)),
    ]:
        config = json.loads(inline(sandbox))
        del config["users"][0]["user"]["token"]
        config[f"{section}s"][0][section][key] = value
        body = {"name": "prod", "kubeconfig": yaml.dump(config)}
        status, _, message = operator.refused("POST", "clusters/", body)
        assert (status, f"uses '{key}'" in message) == (400, True)
    assert not ran.exists()
    assert not Cluster.objects.exists()


def test_a_malformed_kubeconfig_is_refused_without_being_quoted(operator, sandbox):
    for config in [
        "hush-hush",
        "token: [hush-hush",
        "token: 2030-13-45\nother: hush-hush",
        "[" * 5000,
        "#" * 1_000_001,
        inline(sandbox, token="hush-hush\nmore"),
        inline(sandbox, token=["hush-hush"]),
        inline(sandbox, token="hush-hush\0"),
        inline(sandbox, **{"client-key-data": "hush-hush!"}),
        served_at(sandbox, sandbox.url.replace("//", "//me:hush-hush@")),
        served_at(sandbox, "https://127.0.0.1:port"),
    ]:
        status, _, message = operator.refused(
            "POST", "clusters/", {"name": "a", "kubeconfig": config}
        )
        assert (status, "hush" in message) == (400, False), message


def test_working_credentials_are_replaced_neither_by_bad_ones_nor_by_adding(
    operator, prod, sandbox
):
    before, bad = Cluster.objects.get().credentials, {"kubeconfig": inline(sandbox, token="old")}
    assert operator.refused("PATCH", prod, bad)[:2] == (409, "cluster_credentials")
    assert operator.refused("POST", "clusters/", bad | {"name": "prod"})[:2] == (409, "name_taken")
    assert Cluster.objects.get().credentials == before


@pytest.mark.parametrize("work", ["release", "hold"])
def test_nothing_is_taken_from_under_open_work(operator, prod, work):
    environment = Environment.objects.get()
    if work == "release":
        a_release(environment)
    else:
        Hold.objects.create(environment=environment, namespace="shop", selector="a", plan={})
    path = f"environments/{environment.pk}/"
    assert operator.refused("DELETE", prod)[:2] == (409, "in_use")
    assert operator.refused("DELETE", path)[:2] == (409, "in_use")
    assert operator.refused("PATCH", path, {"namespaces": ["other"]})[:2] == (409, "in_use")

    assert operator.ok("PATCH", path, {"namespaces": ["*"]})["namespaces"] == ["*"]
    taking = {"team": "other", "cluster": "prod", "name": "theirs", "namespaces": ["shop"]}
    assert operator.refused("POST", "environments/", taking)[:2] == (409, "namespace_taken")
    Release.objects.update(ended_at=timezone.now())
    Hold.objects.update(lifted_at=timezone.now())
    operator.post("environments/", taking, 201)


def test_a_removed_cluster_loses_its_credentials_and_keeps_its_history(
    cast, operator, prod, sandbox
):
    release = a_release(Environment.objects.get(), **ended())
    operator.ok("DELETE", prod, status=204)

    assert Cluster.including_removed.get().credentials == ""
    assert operator.column("clusters/") == []
    assert cast.viewer.column("environments/") == cast.viewer.column("workloads/") == []
    assert cast.viewer.get(f"releases/{release.pk}/")["cluster"] == "prod"
    assert signed_in("viewer").get(f"/releases/{release.pk}/").status_code == 200
    assert cast.admin.refused("POST", f"releases/{release.pk}/revert/", {"reason": "x"})[0] < 500
    assert operator.refused("DELETE", f"teams/{release.team_id}/")[:2] == (409, "has_history")

    assert connect(operator, inline(sandbox)) == prod
    assert cast.viewer.column("environments/", "name") == ["prod"]


def test_an_empty_list_of_namespaces_never_means_all(operator, prod):
    body = {"team": "other", "cluster": "prod", "name": "theirs", "namespaces": []}
    assert operator.refused("POST", "environments/", body)[:2] == (400, "namespaces")
