"""What `rolloutweb gitops` prints, and its admission policy in the sandbox."""

import pytest
import yaml
from click.testing import CliRunner

from rolloutweb.cli import main
from rolloutweb.sandbox.api import ApiError
from tests.support.cluster import MERGE, plural

URL = "https://rolloutweb.example"


def printed(*args):
    result = CliRunner().invoke(main, ["gitops", *args])
    assert result.exit_code == 0, result.output
    return list(yaml.safe_load_all(result.output))


@pytest.fixture
def guarded(rig, kube):
    """Rolloutweb has an account of its own, so the admin behind `kube` is somebody else."""
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    path = kube.sandbox.limited_kubeconfig(rules, kube.namespace)
    rig.connect(path)
    user = f"system:serviceaccount:{kube.namespace}:{path.stem}"
    objects = printed("policy", "--user", user, "-n", kube.namespace, "--url", URL)
    # Named apart, so that no test meets the policy of the one before.
    objects[1]["spec"]["policyName"] = kube.namespace
    for obj in objects:
        kube.create(obj | {"metadata": {"name": kube.namespace}})
    yield
    for obj in objects:
        kube.delete(plural(obj["kind"]), kube.namespace)


def refusal(kube, kind, patch):
    try:
        kube.api.request("PATCH", kube.path(plural(kind), "web") + "?dryRun=All", patch, MERGE)
    except ApiError as error:
        return str(error)
    return None
