"""A CloneSet's ControllerRevisions, with the names and contents that Kruise gives them."""

import json

from rolloutweb.sandbox.api import Api, Json

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"


def owner_reference(cloneset: Json) -> Json:
    return {
        "apiVersion": cloneset["apiVersion"],
        "kind": cloneset["kind"],
        "name": cloneset["metadata"]["name"],
        "uid": cloneset["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def owned_by(cloneset: Json, objects: list[Json]) -> list[Json]:
    reference = owner_reference(cloneset)
    return [obj for obj in objects if reference in obj["metadata"].get("ownerReferences", [])]


def orphans(objects: list[Json]) -> list[Json]:
    return [obj for obj in objects if not obj["metadata"].get("ownerReferences")]


class History:
    """Reads the revisions, and makes the one for the present template the newest."""

    def __init__(self, api: Api, cloneset: Json, query: str) -> None:
        self._api, self._cloneset = api, cloneset
        metadata, template = cloneset["metadata"], cloneset["spec"]["template"]
        self._path = f"/apis/apps/v1/namespaces/{metadata['namespace']}/controllerrevisions"
        found = api.get(f"{self._path}?{query}")["items"]
        owned = owned_by(cloneset, found) + orphans(found)  # which Kruise uses, and does not adopt
        owned.sort(key=lambda revision: revision["revision"])
        self._revisions = {revision["metadata"]["name"]: revision for revision in owned}

        saved = {**template, "$patch": "replace"}
        saved["metadata"] = {**template["metadata"], "creationTimestamp": None}
        data = {"spec": {"template": saved}}
        digest = _hash(data)
        self.update = f"{metadata['name']}-{digest}"
        number = owned[-1]["revision"] + 1 if owned else 1
        if self.update not in self._revisions:
            revision_metadata = {
                "name": self.update,
                "labels": {
                    **template["metadata"].get("labels", {}),
                    "controller.kubernetes.io/hash": digest,
                },
                "annotations": metadata.get("annotations", {}),
                "ownerReferences": [owner_reference(cloneset)],
            }
            revision = {"metadata": revision_metadata, "data": data, "revision": number}
            self._revisions[self.update] = api.request("POST", self._path, revision)
        elif self._revisions[self.update] is not owned[-1]:
            renumbered = {**self._revisions[self.update], "revision": number}
            api.request("PUT", f"{self._path}/{self.update}", renumbered)

        current = cloneset.get("status", {}).get("currentRevision")
        self.current: str = current if current in self._revisions else self.update

    def template(self, name: str) -> Json | None:
        if name not in self._revisions:
            return None
        saved = self._revisions[name]["data"]["spec"]["template"]
        return {"metadata": saved["metadata"], "spec": saved["spec"]}

    def prune(self, in_use: set[str]) -> None:
        keep = {*in_use, self.current, self.update}
        idle = [name for name in self._revisions if name not in keep]
        for name in idle[: max(len(idle) - self._cloneset["spec"]["revisionHistoryLimit"], 0)]:
            self._api.request("DELETE", f"{self._path}/{name}")


def _hash(data: Json) -> str:
    """Kubernetes' revision hash: FNV-1 of the data and a collision count of 0, without vowels."""
    value = 0x811C9DC5
    for byte in json.dumps(data, sort_keys=True, separators=(",", ":")).encode() + b"0":
        value = (value * 0x01000193 & 0xFFFFFFFF) ^ byte
    return "".join(_ALPHABET[ord(digit) % len(_ALPHABET)] for digit in str(value))
