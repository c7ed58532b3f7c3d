"""The commands of the chart and of docker-compose.yml, side by side on PostgreSQL and Redis.

Only their addresses are changed, to free ports on loopback.
"""

import json
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import urllib3
import yaml
from prometheus_client.parser import text_string_to_metric_families

from rolloutweb import keyrings, programs
from rolloutweb.lifetime import dying_with_us
from rolloutweb.sandbox.identity import free_port
from rolloutweb.serving.private_redis import private_redis
from tests.support.chart import CHART, of_kind, rendered
from tests.support.printed_rbac import printed_kubeconfig
from tests.support.server import Api, Installation, Running
from tests.support.waiting import wait_for

ROOT = Path(__file__).parents[2]
PROCESSES = ["web", "worker", "outbound", "watcher"]
ALERTS = CHART / "files" / "alerts.yaml"


def get(url, **headers):
    try:
        return urllib3.request("GET", url, headers=headers, retries=False, timeout=30)
    except urllib3.exceptions.HTTPError as error:
        raise AssertionError(error) from error


class Container:
    def __init__(self, stack, installation, log, command):
        self._ports = {"8000": free_port(), "9000": free_port()}
        program, *args = map(self.moved, command)
        assert program == "rolloutweb"
        self.running = stack.enter_context(installation.start(log, *args))

    def moved(self, text):
        text = text.replace("0.0.0.0", "127.0.0.1")
        return re.sub(r"\b[89]000\b", lambda found: str(self._ports[found[0]]), text)

    def url(self, port, path=""):
        return self.moved(f"http://127.0.0.1:{port}") + path

    def probe(self, spec, name):
        asked = spec[name]["httpGet"]
        port = next(p["containerPort"] for p in spec["ports"] if p["name"] == asked["port"])
        headers = {each["name"]: each["value"] for each in asked["httpHeaders"]}
        return get(self.url(port, asked["path"]), **headers).status

    def metrics(self):
        families = text_string_to_metric_families(get(self.url(9000, "/metrics")).data.decode())
        samples = [sample for family in families for sample in family.samples]
        return {" ".join([each.name, *each.labels.values()]): each.value for each in samples}


def until_up(container, condition):
    def is_up():
        if container.running.process.poll() is not None:
            pytest.fail(container.running.output)
        return condition()

    wait_for(is_up, timeout=200)


def alerts_of_a_real_prometheus(stack, directory, targets):
    """Starts one, and returns a function that gives its pending and firing alerts."""
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "500ms"},
        "rule_files": [str(ALERTS)],
        "scrape_configs": [{"job_name": "rolloutweb", "static_configs": [{"targets": targets}]}],
    }
    (directory / "prometheus.yaml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"
    command = [
        programs.program(programs.PROMETHEUS, "prometheus"),
        f"--config.file={directory}/prometheus.yaml",
        f"--storage.tsdb.path={directory}/tsdb",
        f"--web.listen-address={address}",
    ]
    stack.enter_context(Running(dying_with_us(command), {}, directory / "prometheus.log"))

    def alerts():
        answer = get(f"http://{address}/api/v1/alerts")
        assert answer.status == 200
        return [each["labels"]["alertname"] for each in answer.json()["data"]["alerts"]]

    return alerts


def test_two_of_each_process_release_under_the_printed_role_and_report_an_outage(
    kube, postgres, tmp_path
):
    pods = [each["spec"]["template"]["spec"] for each in of_kind(rendered(kube), "Deployment")]
    specs = {pod["containers"][0]["name"]: pod["containers"][0] for pod in pods}
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert sorted(specs) == sorted(set(services) - {"postgres", "redis"}) == sorted(PROCESSES)
    programs.program(programs.PROMETHEUS, "prometheus")  # fetched before anything waits for it
    with ExitStack() as stack:
        env = {each["name"]: each["value"] for each in specs["web"]["env"] if "value" in each}
        env |= keyrings.as_variables(keyrings.generate()) | {"HOME": str(tmp_path)}
        env["DATABASE_URL"] = postgres.new_database()
        env["REDIS_URL"] = stack.enter_context(private_redis(tmp_path))
        env["ROLLOUTWEB_PUBLIC_URL"] = "http://releases.example.com"
        installation = Installation(tmp_path / "read-only", **env)
        migrated = installation.run(*pods[0]["initContainers"][0]["args"][1:])
        assert migrated.returncode == 0, migrated.stderr
        token = add_team(installation, kube, printed_kubeconfig(kube, tmp_path / "kubeconfig"))

        def start(name, command):
            return Container(stack, installation, tmp_path / f"{name}.log", command)

        charted = {name: start(f"pod-{name}", specs[name]["args"]) for name in PROCESSES}
        composed = {name: start(name, shlex.split(services[name]["command"])) for name in PROCESSES}
        webs = [charted["web"], composed["web"]]
        targets = [web.url(9000).removeprefix("http://") for web in webs]
        alerts = alerts_of_a_real_prometheus(stack, tmp_path, targets)
        for name in PROCESSES:
            pod, service = charted[name], composed[name]
            until_up(pod, lambda p=pod, n=name: p.probe(specs[n], "startupProbe") == 200)
            until_up(service, lambda s=service: get(s.url(9000, "/healthz")).status == 200)
            wait_for(lambda s=service, n=name: is_healthy(s, services[n]))
        assert webs[0].probe(specs["web"], "readinessProbe") == 200
        assert get(webs[0].url(8000, "/metrics")).status == 404

        release_through(kube, [Api(web.url(8000), token) for web in webs])
        wait_for(lambda: alerts() == [])
        for web in webs:
            figures = web.metrics()
            assert figures["rolloutweb_ended_releases_total succeeded"] == 1
            assert figures["rolloutweb_cluster_error prod"] == 0
        used = set(re.findall(r"rolloutweb_\w+", ALERTS.read_text()))
        assert used <= {name.split()[0] for name in figures}

        with ExitStack() as outage:
            outage.callback(postgres.start)
            postgres.stop()
            assert webs[0].probe(specs["web"], "readinessProbe") == 503
            assert not is_healthy(webs[1], services["web"])
            assert {charted[n].probe(specs[n], "livenessProbe") for n in PROCESSES} == {200}
            wait_for(lambda: alerts() == ["RolloutwebDatabaseDown"])
        assert webs[0].probe(specs["web"], "readinessProbe") == 200

        everyone = [*charted.values(), *composed.values()]
        for container in everyone:
            container.running.process.terminate()
        assert [container.running.process.wait(60) for container in everyone] == [0] * 8
    lines = [line for container in everyone for line in container.running.output.splitlines()]
    assert "ERROR" in {json.loads(line)["level"] for line in lines}
    assert not installation.directory.exists()


def is_healthy(container, service):
    _, _, *args = map(container.moved, service["healthcheck"]["test"])
    return subprocess.run([sys.executable, *args], capture_output=True, env={}).returncode == 0


def add_team(installation, kube, kubeconfig):
    return installation.python(f"""
from rolloutweb.cli import main
for words in (
    "cluster add prod --kubeconfig {kubeconfig} --team shop --namespaces {kube.namespace}",
    "user add approver --team shop --role approver",
    "token create approver",
):
    main(words.split(), standalone_mode=False)
""").split()[-1]


def release_through(kube, apis):
    kube.workload("Deployment", replicas=3)
    target = {"cluster": "prod", "namespace": kube.namespace, "kind": "Deployment", "name": "web"}
    change = {"images": {"app": "app:v2"}, "plan": {"batches": [1, "100%"]}}
    wait_for(lambda: apis[0].get("workloads/").json()["results"])  # so the watcher sees it
    started = apis[0].post("releases/", target | change)
    assert started.status == 201, started.data
    release = started.json()["id"]
    assert apis[1].wait_for_release(release, state="awaiting_approval")["warnings"] == []
    assert kube.images() == {"app:v1": 3, "app:v2": 1}
    wait_for(lambda: apis[1].post(f"releases/{release}/approve/", {"batch": 2}).status == 200)
    apis[0].wait_for_release(release, state="succeeded")
    assert kube.images() == {"app:v2": 3}
