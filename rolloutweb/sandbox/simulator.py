"""The process that plays everything the sandbox has no real program for."""

import logging
import sys
import threading
from pathlib import Path

from rolloutweb.sandbox.api import Api
from rolloutweb.sandbox.clonesets.controller import CloneSets
from rolloutweb.sandbox.control import Mirror
from rolloutweb.sandbox.identity import CERTIFICATE, KEY
from rolloutweb.sandbox.logs import serve_logs
from rolloutweb.sandbox.metrics import Metrics
from rolloutweb.sandbox.nodes import Nodes


def main(directory: Path) -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    api = Api(directory / "kubeconfig")
    pods = Mirror(api, "/api/v1/pods")
    namespaces = Mirror(api, "/api/v1/namespaces")
    log_port = serve_logs(pods, directory / CERTIFICATE, directory / KEY)
    nodes = Nodes(api, pods, namespaces, log_port)
    metrics = Metrics(api, pods, namespaces)
    clonesets = CloneSets(api, pods)
    namespaces.start()
    pods.start()
    nodes.start()
    metrics.start()

    definitions = Mirror(api, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions")
    changed = threading.Event()
    definitions.listeners.append(lambda _: changed.set())
    definitions.start()
    while "/clonesets.apps.kruise.io" not in definitions.objects:
        changed.wait()
        changed.clear()
    clonesets.start()
    threading.Event().wait()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
