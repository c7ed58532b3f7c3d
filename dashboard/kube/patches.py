"""Build a patch or a deletion against an object as it was read.

A patch holds only what differs from that object and applies only to that version of it. This is
what makes JSON merge safe for lists, which it can only replace whole.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, Self

from dashboard.kube import fencing
from dashboard.kube.masking import MASK
from dashboard.kube.resources import MERGE, Json, Resource, Write, dig

STRATEGIC = "application/strategic-merge-patch+json"


class PatchError(ValueError):
    """The patch type cannot express the operation."""


def delete(resource: Resource, obj: Json) -> Write:
    body = {"preconditions": {key: obj["metadata"][key] for key in ("uid", "resourceVersion")}}
    fence = fencing.by_changing(resource, obj)
    return Write("DELETE", resource.path_of(obj), body, fence=fence, target=obj)


class Patch:
    def __init__(self, resource: Resource, obj: Json, content_type: str = MERGE) -> None:
        if content_type == STRATEGIC and "." in resource.group.removesuffix(".k8s.io"):
            raise PatchError(f"{resource.plural} is a custom resource and takes only JSON merge")
        self._resource, self._obj, self._type = resource, obj, content_type
        self._body: Json = {}
        self._finalizers: list[str] = list(dig(obj, "metadata.finalizers", []))
        self._conditions: dict[str, Json] = {}
        self._lost_a_key: set[str] = set()  # objects from which `field` has removed a key

    def labels(self, changes: Mapping[str, str | None]) -> Self:
        """Set each label, or remove it where the value is None."""
        return self._entries("labels", changes)

    def annotations(self, changes: Mapping[str, str | None]) -> Self:
        return self._entries("annotations", changes)

    def add_finalizers(self, names: Iterable[str]) -> Self:
        return self.replace_finalizers([*self._finalizers, *names])

    def remove_finalizers(self, names: Iterable[str]) -> Self:
        unwanted = set(names)
        return self.replace_finalizers(n for n in self._finalizers if n not in unwanted)

    def replace_finalizers(self, names: Iterable[str]) -> Self:
        self._finalizers = list(dict.fromkeys(names))
        return self

    def condition(self, condition: Json) -> Self:
        """Set the given fields of the status condition of this type."""
        self._conditions[condition["type"]] = condition
        return self

    def field(self, path: str, value: Any) -> Self:
        """Set the field at a dotted path to exactly this value, or remove it if the value is None.

        An object that loses its last field is removed too, because Kubernetes treats an empty
        object as set.
        """
        current = dig(self._obj, path)
        *parents, last = path.split(".")
        if current == value:
            dig(self._body, ".".join(parents), {}).pop(last, None)
            return self
        change = _difference(current, value)
        if self._type == STRATEGIC and _has_list(change):
            raise PatchError(f"Strategic merge would merge the lists in {path}, not replace them")
        self._section(*parents)[last] = change
        if value is None and len(parents) > 1:
            self._lost_a_key.add(".".join(parents))
        return self

    def writes(self) -> list[Write]:
        """The request to send, or none if the object is as wanted already."""
        body = self._without_emptied() | self._metadata()
        status = self._status()
        if status and body:
            raise PatchError("Conditions live on the status subresource and need their own patch")
        if not status and not body:
            return []
        version = {"resourceVersion": self._obj["metadata"]["resourceVersion"]}
        body = {**body, **status, "metadata": body.get("metadata", {}) | version}
        path = self._resource.path_of(self._obj) + ("/status" if status else "")
        fence = fencing.by_changing(self._resource, self._obj)
        return [Write("PATCH", path, body, self._type, fence=fence, target=self._obj)]

    def _entries(self, section: str, changes: Mapping[str, str | None]) -> Self:
        current = dig(self._obj, f"metadata.{section}", {})
        for key, value in changes.items():
            if current.get(key) != value or key in dig(self._body, f"metadata.{section}", {}):
                self._section("metadata", section)[key] = value
        return self

    def _section(self, *keys: str) -> Json:
        section = self._body
        for key in keys:
            section = section.setdefault(key, {})
        return section

    def _without_emptied(self) -> Json:
        body = deepcopy(self._body) if self._lost_a_key else self._body
        for path in self._lost_a_key:
            if dig(body, path) == dict.fromkeys(dig(self._obj, path)):
                parent, _, last = path.rpartition(".")
                dig(body, parent)[last] = None
        return body

    def _metadata(self) -> Json:
        before = dig(self._obj, "metadata.finalizers", [])
        changes: Json = {}
        if self._type == MERGE and self._finalizers != before:
            changes["finalizers"] = self._finalizers or None
        elif self._type == STRATEGIC:
            if added := [name for name in self._finalizers if name not in before]:
                changes["finalizers"] = added
            if removed := [name for name in before if name not in self._finalizers]:
                changes["$deleteFromPrimitiveList/finalizers"] = removed
        return {"metadata": self._body.get("metadata", {}) | changes} if changes else {}

    def _status(self) -> Json:
        before = {c["type"]: c for c in dig(self._obj, "status.conditions", [])}
        changed = {
            name: before.get(name, {}) | condition
            for name, condition in self._conditions.items()
            if before.get(name, {}) | condition != before.get(name)
        }
        if not changed:
            return {}
        conditions = changed if self._type == STRATEGIC else before | changed
        if any(MASK in dig(each, "message", "") for each in conditions.values()):
            raise PatchError("The patch would write a masked message into the object")
        return {"status": {"conditions": list(conditions.values())}}


def _difference(old: Any, new: Any) -> Any:
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return new
    changed = {k: _difference(old.get(k), v) for k, v in new.items() if old.get(k) != v}
    return dict.fromkeys(old.keys() - new.keys()) | changed


def _has_list(value: Any) -> bool:
    return isinstance(value, list) or (
        isinstance(value, dict) and any(map(_has_list, value.values()))
    )
