"""Read the file of `group start`. It is checked here, where its lines are known."""

from dashboard.plans import scalars
from dashboard.plans.dump import dump_plan
from dashboard.plans.field import Field
from dashboard.plans.file_reader import read_documents
from dashboard.plans.parse import parse_field
from dashboard.plans.plan import PlanError
from rolloutweb.cli.remote import Json

_KEYS = ("name", "plan", "comment", "releases")
_MEMBER_KEYS = ("cluster", "namespace", "kind", "name", "images", "order", "plan")
_WORKLOAD = ("namespace", "kind", "name")
HIGHEST_ORDER = 1000


def read_group(source: bytes) -> Json:
    """The body of the API's request. A member's `cluster` is blank if the file leaves it out."""
    documents = read_documents(source)
    if not documents:
        raise PlanError("the file is empty; expected a group with a name and releases")
    if len(documents) > 1:
        documents[1].refuse("a second document; a file has one group, with a list of releases")
    root = documents[0]
    root.only(_KEYS)
    root.refuse_empty(("plan",))
    name, plan = _required(root, "name"), _plan(root["plan"])
    if not isinstance(comment := root["comment"].value or "", str):
        root["comment"].refuse(f"expected text, not {root['comment'].shown}")
    members = root["releases"].items("release")
    if not members:
        root["releases"].refuse("list the workloads to release")
    releases = [_member(member, has_plan=plan is not None) for member in members]
    _refuse_repeats(members, releases)
    return {"name": name, "plan": plan, "comment": comment, "releases": releases}


def _member(member: Field, *, has_plan: bool) -> Json:
    member.only(_MEMBER_KEYS)
    member.refuse_empty(("cluster", "order", "plan"))
    release: Json = {key: _required(member, key) for key in _WORKLOAD}
    release["cluster"] = _required(member, "cluster") if member["cluster"].given else ""
    images = member["images"]
    if not (isinstance(images.value, dict) and images.value):
        images.refuse("give the new image of each container, as in `images: {app: shop/web:1.4}`")
    release["images"] = {container: _required(images, container) for container in images.mapping()}
    if member["order"].given:
        release["order"] = scalars.count(member["order"], HIGHEST_ORDER)
    if member["plan"].given:
        release["plan"] = _plan(member["plan"])
    elif not has_plan:
        member.refuse("there is no plan; give one here, or one for the whole group")
    return release


def _required(parent: Field, key: str) -> str:
    if key not in parent.mapping():
        parent.refuse(f"the key {key!r} is missing")
    return scalars.text(parent[key]) or parent[key].refuse("the value is empty")


def _plan(field: Field) -> object:
    """Text is a saved plan's name or the short form. The server tells which."""
    if isinstance(field.value, str):
        return scalars.text(field) or field.refuse("the value is empty")
    return dump_plan(parse_field(field)) if field.given else None


def _refuse_repeats(members: list[Field], releases: list[Json]) -> None:
    first: dict[tuple[str, ...], Field] = {}
    for member, release in zip(members, releases, strict=True):
        earlier = first.setdefault(tuple(release[key] for key in ("cluster", *_WORKLOAD)), member)
        if earlier is not member:
            member.refuse(f"this workload is listed already, at {earlier.place}")
