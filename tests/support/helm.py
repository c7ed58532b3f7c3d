"""Real Helm, with a chart that has one workload."""

import json
import os
import subprocess

from rolloutweb import programs
from tests.support.rig import rolling

# What manifests commonly say, short of the very field that a hold depends on.
STRATEGIES = {
    "Deployment": {"strategy": rolling(1, 0)},
    "StatefulSet": {"updateStrategy": {"type": "RollingUpdate"}},
    "DaemonSet": {"updateStrategy": {"rollingUpdate": {"maxUnavailable": 1}}},
    "CloneSet": {"updateStrategy": {"type": "ReCreate", "maxUnavailable": 1}},
}


def manifest(kube, kind, image):
    return json.dumps(kube.manifest(kind, replicas=2, image=image, **STRATEGIES[kind]))


def helm_with_chart(kube, kind, directory, server_side):
    (directory / "chart" / "templates").mkdir(parents=True)
    (directory / "chart" / "Chart.yaml").write_text("apiVersion: v2\nname: web\nversion: 1.0.0\n")
    template = manifest(kube, kind, "{{ .Values.image }}")
    (directory / "chart" / "templates" / "web.yaml").write_text(template)
    homes = {f"HELM_{name}_HOME": str(directory / name) for name in ("CACHE", "CONFIG", "DATA")}

    def helm(*args):
        options = ["--namespace", kube.namespace, f"--server-side={server_side}"]
        done = subprocess.run(
            [programs.program(programs.HELM, "helm"), *args, *options],
            env={**os.environ, **homes, "KUBECONFIG": str(kube.kubeconfig)},
            cwd=directory,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr

    return helm
