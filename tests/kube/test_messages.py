import copy
import html
import json
import re
import shlex
from urllib.parse import quote_plus

import pytest
import yaml

from dashboard.kube import messages
from dashboard.kube.masking import MASK
from dashboard.kube.patches import Patch, PatchError
from dashboard.kube.resources import PODS

ODD = "hun\"ter2 <q'x&ä>\\n7%41,😀zzTOP!"


def pod(**container):
    containers = [{"name": "checkout", "image": "shop/postgres:2031.4.1"} | container]
    return {"metadata": {"name": "web-1"}, "spec": {"containers": containers}}


def env(**variables):
    return pod(env=[{"name": name, "value": value} for name, value in variables.items()])


def go_json(value):
    text = json.dumps(value, ensure_ascii=False)
    return text.replace("<", r"\u003c").replace(">", r"\u003e").replace("&", r"\u0026")


QUOTINGS = {
    "plain": str,
    "json": json.dumps,
    "go": go_json,
    "twice": lambda text: go_json(go_json(text)),
    "python": ascii,
    "shell": shlex.quote,
    "yaml": lambda text: yaml.safe_dump([text], width=5),
    "url": quote_plus,
    "html": html.escape,
}


@pytest.mark.parametrize("quoting", QUOTINGS)
@pytest.mark.parametrize(
    "about",
    [
        env(DB_PASSWORD=ODD),
        env(GREETING=ODD),
        pod(command=["mysql"], args=["-p", ODD]),
        pod(args=[f"--token={ODD}"]),
        pod(lifecycle={"postStart": {"exec": {"command": ["redis-cli", "-a", ODD]}}}),
        pod(livenessProbe={"httpGet": {"httpHeaders": [{"name": "X-Api-Key", "value": ODD}]}}),
    ],
)
def test_a_value_is_hidden_however_it_is_quoted(about, quoting):
    shown = messages.masked(f"refused ( {QUOTINGS[quoting](ODD)} ) by the node", [about])
    assert re.fullmatch(rf"refused \( \W*{MASK}\W* \) by the node", shown), shown


@pytest.mark.parametrize(
    ("about", "message", "shown"),
    [
        (
            pod(command=["mysql -h db -phunter2"]),
            'exec: "mysql -h db -phunter2": executable file not found in $PATH',
            'exec: "mysql *": executable file not found in $PATH',
        ),
        (
            pod(lifecycle={"preStop": {"exec": {"command": ["login", "--pin", "12", "eu"]}}}),
            'Exec lifecycle hook ([login --pin 12 eu]) for Container "checkout" failed: 123',
            'Exec lifecycle hook ([login * * *]) for Container "checkout" failed: 123',
        ),
        (
            pod(readinessProbe={"exec": {"command": ["sh", "-c", "ping --token=hunter2; true"]}}),
            "Readiness probe failed: hunter2 has expired",
            "Readiness probe failed: * has expired",
        ),
        (
            pod(startupProbe={"httpGet": {"path": "/up?token=hunter2"}}),
            "Startup probe failed: no user hunter2",
            "Startup probe failed: no user *",
        ),
        (env(URL="amqp://shop:p@hunter2@queue"), "wrong: p@hunter2", "wrong: *"),
        (env(OPAQUE="q8Zr2LxV9mKd4TfB7wYc"), "cut at q8Zr2LxV9mKd4...", "cut at *..."),
        (env(LEVEL="info"), "EnvVar{Name:LEVEL,Value:info,}", "EnvVar{Name:LEVEL,Value:*,}"),
        (env(LEVEL="info"), "[{LEVEL info nil}] LEVEL=info", "[{LEVEL * nil}] LEVEL=*"),
        (env(LEVEL="info"), 'Invalid value: "info"', 'Invalid value: "*"'),
        (env(HOST="db.internal"), "lookup db.internal: no such host", "lookup *: no such host"),
        # Of a container that admission has added.
        (pod(), '["mysql","-p","hunter2"]', '["mysql","-p","*"]'),
        (pod(), '[]string{"run", "--token", "hunter2"}', '[]string{"run", "--token", "*"}'),
        (pod(), '{"name":"DB_PASS","value":"hunter2"}', '{"name":"DB_PASS","value":*}'),
    ],
)
def test_what_a_message_quotes_is_hidden_and_the_rest_stays(about, message, shown):
    assert messages.masked(message, [about]) == shown.replace("*", MASK)


@pytest.mark.parametrize(
    "message",
    [
        'Back-off pulling image "shop/postgres:2031.4.1"',
        "back-off 10s restarting failed container=checkout",
        "The node was low on resource: memory. Threshold quantity: 100Mi",
        'exec: "/bin/serve": stat /bin/serve: no such file or directory',
        'failed calling webhook "pods.webhook.example.com": failed to call webhook: timeout',
    ],
)
def test_a_message_stays_useful_beside_values_that_resemble_it(message):
    about = env(VERSION="2031.4.1", SERVICE="checkout", CACHE="memory", N="1", DB_PASS="postgres")
    about["spec"]["containers"][0] |= {"command": ["/bin/serve"], "args": ["node", "10"]}
    assert messages.masked(message, [about]) == message


def test_every_message_of_a_pod_is_masked_and_none_can_be_written_back():
    def answer(said):
        gate = {"type": "KruisePodReady", "message": '[{"key":"hunter2"}]'}
        states = {"state": {"waiting": {"message": said}}}
        states |= {"lastState": {"terminated": {"message": said}}}
        status = {"message": said, "conditions": [{"type": "Ready", "message": said}, gate]}
        status |= {"containerStatuses": [states], "initContainerStatuses": [copy.deepcopy(states)]}
        return {"items": [env(TOKEN="hunter2") | {"status": status}]}

    listed = answer("bad hunter2")
    messages.mask_answer(listed)
    assert listed == answer(f"bad {MASK}")
    with pytest.raises(PatchError, match="masked"):
        Patch(PODS, listed["items"][0]).condition({"type": "Other", "status": "True"}).writes()


@pytest.mark.parametrize("field", ["volumeAttributes", "options"])
def test_a_volumes_secret_is_hidden_where_a_failed_mount_quotes_it(field):
    about = {"spec": {"volumes": [{"name": "data", "csi": {field: {"accessKey": "hunter2pw"}}}]}}
    shown = messages.masked("mount failed: s3fs bucket /mnt -k hunter2pw", [about])
    assert shown == f"mount failed: s3fs bucket /mnt -k {MASK}"
