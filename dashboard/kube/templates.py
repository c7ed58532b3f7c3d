"""Pod templates: their identity and their images."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import Any

from dashboard.kube.resources import Json, dig

HASH_LABEL = "pod-template-hash"
_VALUES = 32  # the length of a digest's first part
_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_SELECTORS = ("labelSelector", "namespaceSelector")
# For these fields, Kubernetes treats empty and absent alike, because they are maps, have a default,
# or are always present. A custom resource keeps them as they were typed.
_SAME_IF_EMPTY = re.compile(
    r"\.spec\.securityContext|.*(\[\d+\]|\.volumeClaimTemplate\.spec)\.resources|.*\.(metadata|labels"
    r"|annotations|nodeSelector|overhead|limits|requests|matchLabels|volumeAttributes|options"
    r"|emptyDir|preference|podAffinityTerm|labelSelector|namespaceSelector)"
)


def bare(template: Json) -> Json:
    """The template without what controllers add to their copies of it."""
    return _stripped(json.dumps(template))


def digest(template: Json) -> str:
    """A digest that is equal for templates that Kubernetes treats as the same revision.

    It hashes the values, and then any empty fields that count, such as `securityContext: {}`.
    Format 1 stored only the first part.
    """
    return _digest_of(json.dumps(template))


def completed(start: str, known: Iterable[str]) -> str:
    """The first digest in `known` that has the same first part as `start`, or else `start`."""
    return next((each for each in known if each[:_VALUES] == start[:_VALUES]), start)


def _stripped(text: str) -> Json:
    template: Json = json.loads(text)
    template.pop("$patch", None)
    dig(template, "metadata.labels", {}).pop(HASH_LABEL, None)
    dig(template, "metadata", {}).pop("creationTimestamp", None)
    return template


# Cached, because a pass asks for the same few digests many times.
@lru_cache(maxsize=512)
def _digest_of(template: str) -> str:
    stripped = _stripped(template)
    values = json.dumps(_canonical(stripped), sort_keys=True, separators=(",", ":"))
    empty = " ".join(sorted(_empty_fields(stripped, "")))
    return _hash(values)[:_VALUES] + (_hash(empty)[:8] if empty else "")


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _empty_fields(value: Any, path: str) -> Iterator[str]:
    """The paths of the objects that `_canonical` drops although their presence counts."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _empty_fields(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        if path and not _canonical(value) and not _SAME_IF_EMPTY.fullmatch(path):
            yield path
        for key, item in value.items():
            yield from _empty_fields(item, f"{path}.{key}")


def images(template: Json) -> dict[str, str]:
    return {container["name"]: container.get("image", "") for container in _containers(template)}


def with_images(template: Json, changes: Mapping[str, str]) -> Json:
    template = bare(template)
    for container in _containers(template):
        if container["name"] in changes:
            container["image"] = changes[container["name"]]
    return template


def restarted(template: Json, now: datetime) -> Json:
    """The template with the annotation that `kubectl rollout restart` would set."""
    template = bare(template)
    annotations = template.setdefault("metadata", {}).setdefault("annotations", {})
    annotations[_RESTARTED] = now.isoformat()
    return template


def same_version(one: Json, other: Json) -> bool:
    """Whether they differ by no more than a restart."""
    one, other = bare(one), bare(other)
    for template in (one, other):
        dig(template, "metadata.annotations", {}).pop(_RESTARTED, None)
    return digest(one) == digest(other)


def only_adds(template: Json, base: Json) -> bool:
    """Whether the template has every value that `base` has."""
    return _contains(bare(template), bare(base))


def _contains(whole: Any, part: Any) -> bool:
    if isinstance(whole, dict) and isinstance(part, dict):
        return all(_contains(whole.get(key), value) for key, value in part.items())
    if isinstance(whole, list) and isinstance(part, list):
        return all(any(_contains(item, wanted) for item in whole) for wanted in part)
    return bool(whole == part)


def config_maps(template: Json, *, required: bool = False) -> set[str]:
    """The ConfigMaps that the pods read or, with `required`, cannot start without."""
    found = []
    for volume in dig(template, "spec.volumes", []):
        found += [
            dig(source, "configMap") for source in [volume, *dig(volume, "projected.sources", [])]
        ]
    for container in _containers(template):
        found += [dig(source, "configMapRef") for source in dig(container, "envFrom", [])]
        found += [dig(v, "valueFrom.configMapKeyRef") for v in dig(container, "env", [])]
    named = [each for each in found if dig(each, "name")]
    return {each["name"] for each in named if not (required and each.get("optional"))}


def _containers(template: Json) -> list[Json]:
    return [*dig(template, "spec.containers", []), *dig(template, "spec.initContainers", [])]


def _canonical(value: Any) -> Any:
    """The value with its empty fields removed."""
    if isinstance(value, list):
        return [_canonical(item) for item in value]
    if not isinstance(value, dict):
        return value
    cleaned = {key: _canonical(item) for key, item in value.items()}
    return {
        key: item
        for key, item in cleaned.items()
        # An empty selector matches everything, where an absent one matches nothing.
        if item not in (None, {}, []) or (item == {} and key in _SELECTORS)
    }
