"""Fingerprints of the ConfigMaps that a pod template reads."""

import hashlib
import json

from dashboard.kube import templates
from dashboard.kube.client import Client
from dashboard.kube.errors import Denied
from dashboard.kube.resources import CONFIG_MAPS, Json

GONE = "gone"


def fingerprints(client: Client, obj: Json, template: Json) -> dict[str, str]:
    """A digest of each ConfigMap that the template reads. It is empty if reading is forbidden."""
    found = {}
    for name in sorted(templates.config_maps(template)):
        try:
            config = client.find(CONFIG_MAPS, obj["metadata"]["namespace"], name)
        except Denied:
            found[name] = ""
            continue
        data = config and json.dumps([config.get("data"), config.get("binaryData")], sort_keys=True)
        found[name] = hashlib.sha256(data.encode()).hexdigest()[:16] if data else GONE
    return found
