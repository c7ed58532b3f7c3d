"""Read the configuration file. Each value keeps its position, so that errors can name the line."""

import os
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace

from dashboard.engine.policy import Policy
from dashboard.models import Namespace, Role
from dashboard.plans import scalars
from dashboard.plans.check import Check
from dashboard.plans.check_format import read_checks
from dashboard.plans.field import Field
from dashboard.plans.file_reader import read_documents
from dashboard.plans.parse import MAX_APPROVALS, parse_field
from dashboard.plans.plan import Plan, PlanError
from dashboard.services.common import names
from dashboard.services.common.errors import Refusal
from dashboard.services.holds.hold_targets import read_selector
from dashboard.services.policy import policies

VERSION = 1


@dataclass(frozen=True)
class HoldEntry:
    at: Field
    namespace: str
    kind: str
    name: str
    selector: str
    plan: Plan | Field  # a Field holds the name of a saved plan


@dataclass(frozen=True, repr=False)
class EndpointEntry:
    at: Field
    name: str
    kind: str
    url: str
    credentials: dict[str, str]
    headers: dict[str, str]


@dataclass(frozen=True)
class EnvironmentEntry:
    at: Field
    name: str
    cluster: str
    namespaces: list[tuple[Field, str]]
    policy: dict[str, object]  # only the settings that the file gives
    holds: list[HoldEntry]
    endpoints: list[EndpointEntry]
    checks: tuple[Check, ...] | None  # None leaves the required checks unchanged


@dataclass(frozen=True)
class TeamEntry:
    at: Field
    name: str
    members: list[tuple[Field, str, Role]]
    plans: list[tuple[Field, Plan]]
    environments: list[EnvironmentEntry]


@contextmanager
def about(field: Field) -> Iterator[None]:
    """Add the field's position in the file to any refusal."""
    try:
        yield
    except Refusal as error:
        raise type(error)(error.code, field.say(error.message)) from error


def read(source: bytes) -> list[TeamEntry]:
    """Raises PlanError or a Refusal, either of which names the line."""
    teams: list[TeamEntry] = []
    for root in read_documents(source):
        if root["version"].given and scalars.count(root["version"], 1000) != VERSION:
            root["version"].refuse(f"this Rolloutweb reads files of version {VERSION} only")
        root.only(("version", "teams"))
        teams += map(_team, root["teams"].items("team"))
    if not teams:
        raise PlanError("the file names no team; it needs a list under `teams`")
    _once("this team", [(team.at, team.name.lower()) for team in teams])
    return teams


def _team(entry: Field) -> TeamEntry:
    entry.only(("name", "members", "plans", "environments"))
    name = _slug(entry["name"], "team")
    entry = entry.named(f"team {name}")
    members = [
        (entry["members"][user], user, _role(entry["members"][user]))
        for user in entry["members"].mapping()
    ]
    plans = [_saved_plan(entry["plans"][key], key) for key in entry["plans"].mapping()]
    environments = [*map(_environment, entry["environments"].items("environment"))]
    _once("this environment", [(each.at, each.name) for each in environments])
    return TeamEntry(entry, name, members, plans, environments)


def _role(field: Field) -> Role:
    _required(field)
    return Role(scalars.choice(field, Role.values))


def _saved_plan(field: Field, name: str) -> tuple[Field, Plan]:
    plan = parse_field(field)
    if plan.name not in ("", name):
        field["name"].refuse(f"the plan is listed as {name!r}; remove its other name")
    return field, replace(plan, name=name)


def _environment(entry: Field) -> EnvironmentEntry:
    entry.only(("name", "cluster", "namespaces", "policy", "holds", "endpoints", "checks"))
    name = _slug(entry["name"], "environment")
    entry = entry.named(*entry.path[:-1], f"environment {name}")
    namespaces = [(item, _namespace(item)) for item in entry["namespaces"].items("namespace")]
    named = [each for _, each in namespaces]
    holds = [hold for item in entry["holds"].items("hold") for hold in _holds(item, named)]
    _once("this hold", [(h.at, (h.namespace, h.kind, h.name, h.selector)) for h in holds])
    endpoints = [_endpoint(entry["endpoints"][key], key) for key in entry["endpoints"].mapping()]
    if "checks" in entry.mapping() and not entry["checks"].given:
        entry["checks"].refuse("the value is empty; write [] for none, or remove the key")
    checks = read_checks(entry["checks"]) if entry["checks"].given else None
    cluster, policy = _required(entry["cluster"]), _policy(entry["policy"])
    return EnvironmentEntry(entry, name, cluster, namespaces, policy, holds, endpoints, checks)


def _endpoint(entry: Field, name: str) -> EndpointEntry:
    secrets = ("token", "username", "password", "secret")
    if not isinstance(entry.value, Mapping):
        entry.refuse("an endpoint needs `kind` and `url`")
    entry.only(("kind", "url", *secrets, "headers"))
    if (headers := entry["headers"]).given and not isinstance(headers.value, Mapping):
        headers.refuse("expected names and values, such as {X-Scope-OrgID: shop}")
    return EndpointEntry(
        entry,
        name,
        _required(entry["kind"]).lower(),
        _secret(entry["url"]),
        {key: _secret(entry[key]) for key in secrets if key in entry.mapping()},
        {key: _secret(headers[key]) for key in headers.mapping()},
    )


def _secret(field: Field) -> str:
    """Read text, or `{env: NAME}`, which keeps the secret out of the file. No error quotes it."""
    if isinstance(field.value, Mapping):
        field.only(("env",))
        name = _required(field["env"])
        return os.environ.get(name) or field.refuse(f"the variable {name} is not set")
    if not isinstance(field.value, str) or not field.value:
        field.refuse("expected text, or {env: NAME}")
    return field.value


def _namespace(field: Field) -> str:
    name = _required(field)
    if name != Namespace.ALL:
        with about(field):
            names.check_namespace(name)
    return name


def _policy(section: Field) -> dict[str, object]:
    defaults, values = asdict(Policy()), dict[str, object]()
    section.only(defaults)
    for key in section.mapping():
        field = section[key]
        if not field.given:
            field.refuse("the value is empty; give one, or remove the key")
        if isinstance(defaults[key], bool):
            values[key] = scalars.flag(field)
        elif key == "approvers":
            values[key] = scalars.count(field, MAX_APPROVALS)
        else:
            values[key] = scalars.text(field)  # as on the page, where a duration needs its unit
        with about(field):
            policies.read_policy({key: values[key]})
    return values


def _holds(entry: Field, namespaces: list[str]) -> list[HoldEntry]:
    entry.only(("namespace", "workloads", "selector", "kind", "plan"))
    if entry["workloads"].given == entry["selector"].given:
        entry.refuse("give either `workloads`, such as [deploy/web], or a `selector`")
    given = entry["namespace"].given or len(namespaces) != 1 or namespaces == [Namespace.ALL]
    namespace = _required(entry["namespace"]) if given else namespaces[0]
    with about(entry["namespace"]):
        names.check_namespace(namespace)
    plan = _hold_plan(entry["plan"])
    if entry["selector"].given:
        with about(entry["selector"]):
            selector = read_selector(_required(entry["selector"]))
        with about(entry["kind"]):
            kind = names.known_kind(_required(entry["kind"])).name if entry["kind"].given else ""
        return [HoldEntry(entry, namespace, kind, "", selector, plan)]
    if entry["kind"].given:
        entry["kind"].refuse("use this only with a selector; name a workload as in deploy/web")
    items = entry["workloads"].items("workload")
    return [HoldEntry(item, namespace, *_workload(item), "", plan) for item in items]


def _hold_plan(field: Field) -> Plan | Field:
    if not field.given:
        field.refuse("a hold needs a plan: a saved one's name, or batches such as [1, 30%, 100%]")
    is_name = isinstance(field.value, str) and field.value[:1].isalpha()
    return field if is_name else parse_field(field)


def _workload(field: Field) -> tuple[str, str]:
    kind, slash, name = _required(field).partition("/")
    if not slash:
        field.refuse(f"{field.shown} is not KIND/NAME, such as deploy/web")
    with about(field):
        names.check_workload_name(name)
        return names.known_kind(kind).name, name


def _slug(field: Field, what: str) -> str:
    with about(field):
        names.check_slug(name := _required(field), what)
    return name


def _required(field: Field) -> str:
    return scalars.text(field) or field.refuse("a value is needed")


def _once(what: str, entries: list[tuple[Field, Hashable]]) -> None:
    first: dict[Hashable, Field] = {}
    for field, key in entries:
        if key in first:
            field.refuse(f"{what} is on line {first[key].line} already")
        first[key] = field
