"""Make sure that a write which got no answer cannot take effect later.

Such a write may still be waiting in a proxy, or in a frozen worker. It cannot be cancelled, but its
precondition fails once its object has changed. So each write carries a fence: other writes that
make it fail with a conflict. A write of the fence may get a conflict itself, which does no harm.
"""

from dashboard.kube.resources import MERGE, Json, Resource, Write, create

LABEL = "rolloutweb.io/fence"


def by_changing(resource: Resource, obj: Json) -> list[Write]:
    """For a write that requires this version of the object: add a label, and remove it again."""
    add = {"labels": {LABEL: "true"}, "resourceVersion": obj["metadata"]["resourceVersion"]}
    remove = {"labels": {LABEL: None}}
    path = resource.path_of(obj)
    return [Write("PATCH", path, {"metadata": change}, MERGE) for change in (add, remove)]


def by_taking_name(resource: Resource, placeholder: Json) -> list[Write]:
    """For a write that creates an object: create a harmless one with the same name."""
    return [create(resource, placeholder)]
