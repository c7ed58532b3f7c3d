"""The ConfigMaps that a pod needs in order to start, and a kubelet's words for a missing one."""

from collections.abc import Collection, Iterator, Mapping

from rolloutweb.sandbox.api import Json

Existing = Mapping[str, Collection[str]]


def required(pod: Json) -> set[str]:
    spec = pod["spec"]
    references = [reference for _, reference in _mounted(pod)]
    for container in [*spec.get("initContainers", []), *spec["containers"]]:
        references += _in_environment(container)
    return {reference["name"] for reference in references}


def mount_error(pod: Json, existing: Existing) -> str | None:
    for volume, reference in _mounted(pod):
        if (name := reference["name"]) not in existing:
            return f'MountVolume.SetUp failed for volume "{volume}" : configmap "{name}" not found'
    return None


def environment_error(container: Json, existing: Existing) -> str | None:
    for reference in _in_environment(container):
        if (name := reference["name"]) not in existing:
            return f'configmap "{name}" not found'
        if "key" in reference and reference["key"] not in existing[name]:
            return f"couldn't find key {reference['key']} in ConfigMap {name}"
    return None


def _mounted(pod: Json) -> Iterator[tuple[str, Json]]:
    for volume in pod["spec"].get("volumes", []):
        for source in [volume, *(volume.get("projected", {}).get("sources") or [])]:
            if _is_required(source.get("configMap", {})):
                yield volume["name"], source["configMap"]


def _in_environment(container: Json) -> list[Json]:
    whole = [each.get("configMapRef", {}) for each in container.get("envFrom", [])]
    values = [each.get("valueFrom", {}) for each in container.get("env", [])]
    keys = [each.get("configMapKeyRef", {}) for each in values]
    return [reference for reference in [*whole, *keys] if _is_required(reference)]


def _is_required(reference: Json) -> bool:
    return "name" in reference and not reference.get("optional")
