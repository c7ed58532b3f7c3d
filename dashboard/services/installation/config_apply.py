"""Apply a configuration file, completely or not at all. What the file omits is not removed."""

import hashlib
from collections import defaultdict
from copy import copy
from dataclasses import asdict, dataclass, field, replace

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from dashboard.engine.values import Reason
from dashboard.kube.protection import UNPROTECTED
from dashboard.models import Cluster, Environment, Hold, Team, Workload
from dashboard.plans.check_format import dump_checks
from dashboard.plans.dump import dump_plan
from dashboard.plans.field import Field
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import Plan, PlanError
from dashboard.services.accounts import ci_tokens, members, teams, usernames
from dashboard.services.audit import audit_log
from dashboard.services.checks import endpoints
from dashboard.services.clusters import clusters, twin_detection
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.common.errors import BadInput, Refusal
from dashboard.services.holds import hold_changes, hold_coverage, hold_previews, hold_targets, holds
from dashboard.services.installation import config_file
from dashboard.services.installation.config_file import (
    EnvironmentEntry,
    HoldEntry,
    TeamEntry,
    about,
)
from dashboard.services.policy import policies
from dashboard.services.releases import saved_plans
from dashboard.services.workloads.inspection import Subject

Key = tuple[str, str, str, str, str]  # a hold's cluster, namespace, kind, name and selector
Twins = dict[Cluster, twin_detection.Matches]


@dataclass
class Applied:
    changes: list[str] = field(default_factory=list)
    warnings: list[Reason] = field(default_factory=list)
    late: int = 0  # workloads whose holds are stored, but not in force yet


def apply(actor: Actor, source: bytes, *, dry_run: bool) -> Applied:
    access.require_operator(actor, "apply a configuration file")
    try:
        entries = config_file.read(source)
    except PlanError as error:
        raise BadInput("file", str(error)) from error
    # The clusters must be called outside any transaction. So a first run, which is rolled back,
    # finds out which holds to examine.
    twins = _look_for_twins(entries)
    with transaction.atomic():
        rehearsal = _Run(actor, entries, {}, twins)
        transaction.set_rollback(True)
    subjects, warnings = _examine(rehearsal.touched)
    warnings += rehearsal.warnings
    for coverage in hold_coverage.of(rehearsal.unchanged):
        warnings += [each for each in coverage.warnings if each.code == UNPROTECTED]
        if coverage.gap and not coverage.covered:
            warnings.append(_about(coverage.hold, coverage.gap))
    if dry_run or not rehearsal.changes:
        return Applied(rehearsal.changes, warnings)
    with transaction.atomic():
        changes = _Run(actor, entries, subjects, twins).changes
        data = {"sha256": hashlib.sha256(source).hexdigest(), "changes": changes}
        audit_log.record(actor, "file_applied", "A configuration file was applied", data=data)
    everything = {subject.uid: subject for each in subjects.values() for subject in each}
    return Applied(changes, warnings, len(holds.await_claims([*everything.values()])))


def _look_for_twins(entries: list[TeamEntry]) -> Twins:
    """Which other connections lead to the clusters whose namespaces the file gives out."""
    namespaces = defaultdict[str, list[str]](list)
    for environment in (each for team in entries for each in team.environments):
        namespaces[environment.cluster] += [name for _, name in environment.namespaces]
    named = Cluster.objects.filter(name__in=namespaces)
    return {c: twin_detection.compare_stored(c, namespaces[c.name]) for c in named}


def _about(hold: Hold, warning: Reason) -> Reason:
    """In a file of many holds, a warning about "this hold" must say which."""
    vague = warning.code == hold_coverage.HOLDS_NOTHING
    return replace(warning, text=f"{hold}: {warning.text}") if vague else warning


def _key(hold: Hold) -> Key:
    return hold.environment.cluster.name, hold.namespace, hold.kind, hold.name, hold.selector


def _examine(
    touched: list[tuple[HoldEntry, Hold, Plan]],
) -> tuple[dict[Key, list[Subject]], list[Reason]]:
    """Preview the holds. Report all invalid ones together, so that one edit can fix the file."""
    subjects, warnings, faults = {}, [], list[Refusal]()
    for entry, hold, plan in touched:
        try:
            with about(entry.at):
                found = hold_previews.examine(hold, plan)
            subjects[_key(hold)] = found.subjects
            warnings += [_about(hold, each) for each in found.warnings]
        except Refusal as error:
            faults.append(error)
            if error.code in ("cluster_unreachable", "cluster_credentials", "bad_kubeconfig"):
                break
    if faults:
        raise type(faults[0])(faults[0].code, "\n".join(fault.message for fault in faults))
    return subjects, warnings


class _Run:
    """One application of the file, inside the caller's transaction."""

    def __init__(
        self,
        actor: Actor,
        entries: list[TeamEntry],
        subjects: dict[Key, list[Subject]],
        twins: Twins,
    ) -> None:
        self._actor, self._subjects = actor, subjects
        self.changes: list[str] = []
        self.touched: list[tuple[HoldEntry, Hold, Plan]] = []
        self.unchanged: list[Hold] = []
        self.warnings: list[Reason] = []
        self._listed = {(entry.name, plan.name) for entry in entries for _, plan in entry.plans}
        self._saved: list[tuple[Field, Team, Plan]] = []
        self._lock(entries)
        for cluster, verdicts in twins.items():
            clusters.note_twins(actor, cluster, verdicts)
        placed = [
            (self._environment(team, each), each)
            for entry in entries
            for team in [self._team(entry)]
            for each in entry.environments
        ]
        # Only now, since a plan may name an endpoint that comes later in the file.
        for at, team, plan in self._saved:
            with about(at):
                saved_plans.require_endpoints(team, plan)
            self.warnings += saved_plans.endpoint_warnings(team, plan)
        # Holds come last, when the owner of each namespace is known.
        for environment, each in placed:
            for hold in each.holds:
                self._hold(environment, hold)

    def _lock(self, entries: list[TeamEntry]) -> None:
        """Lock the workloads before any team's audit chain. All other code uses that order too."""
        access.lock_accounts()
        held = {h.namespace for team in entries for e in team.environments for h in e.holds}
        concerned = Workload.objects.filter(Q(watched=True) | Q(namespace__in=held))
        list(concerned.order_by("pk").select_for_update(no_key=True).values_list("pk"))

    def _team(self, entry: TeamEntry) -> Team:
        actor, team = self._actor, Team.objects.filter(name=entry.name).first()
        if team is None:
            with about(entry.at):
                team = teams.create(actor, entry.name)
            self.changes.append(f"team {team}: create")
        for at, name, role in entry.members:
            member = team.memberships.filter(user__username=usernames.stored(name)).first()
            if member is None or member.given_role != role:
                began = timezone.now()
                with about(at):
                    user = members.set_role(actor, team, name, role).user
                was = f" (was {member.role})" if member else ""
                revoked = ci_tokens.revoked_since(user, began)
                self.changes.append(
                    f"team {team}: make {user} {role}{was}{revoked and '.'}{revoked}"
                )
        for at, plan in entry.plans:
            saved = team.plans.filter(name=plan.name).first()
            if saved is None or saved.plan != dump_plan(plan):
                with about(at):
                    saved_plans.store(actor, team, plan)
                self._saved.append((at, team, plan))
                self.changes.append(
                    f"team {team}: {'change' if saved else 'save'} plan {plan.name}"
                )
        return team

    def _environment(self, team: Team, entry: EnvironmentEntry) -> Environment:
        cluster = Cluster.objects.filter(name=entry.cluster).first()
        environment = team.environments.filter(name=entry.name, removed_at=None).first()
        place = f"environment {team}/{entry.name}"
        with about(entry.at["cluster"]):
            if cluster is None:
                known = ", ".join(Cluster.objects.values_list("name", flat=True)) or "none"
                text = f"There is no cluster '{entry.cluster}' (there are: {known})"
                raise BadInput("cluster", f"{text}. Connect it with `rolloutweb cluster add`")
            if environment and environment.cluster != cluster:
                raise BadInput(
                    "cluster", f"The environment is in {environment.cluster}, and cannot move"
                )
        if environment is None:
            self.changes.append(f"{place}: create in cluster {cluster}")
        for at, name in entry.namespaces:
            if not (environment and environment.namespaces.filter(name=name).exists()):
                with about(at):
                    environment = clusters.give_namespaces(
                        self._actor, cluster, team, entry.name, [name]
                    )
                self.changes.append(f"{place}: add {clusters.in_words(name)}")
        if environment is None:
            raise BadInput(
                "namespaces", entry.at.say('A new environment needs `namespaces`, or ["*"]')
            )
        before = asdict(policies.read_policy(environment.policy))
        policy = policies.read_policy(before | entry.policy)
        if changed := [key for key, value in asdict(policy).items() if before[key] != value]:
            policies.set_policy(self._actor, environment, policy)
            words = (f"{key} from {before[key]} to {getattr(policy, key)}" for key in changed)
            self.changes.append(f"{place}: change {', '.join(words).lower()}")
        self._checks(environment, entry, place)
        return environment

    def _checks(self, environment: Environment, entry: EnvironmentEntry, place: str) -> None:
        for each in entry.endpoints:
            old = endpoints.of(environment).filter(name=each.name).first()
            with about(each.at):
                new = endpoints.save(
                    self._actor,
                    environment,
                    each.name,
                    each.kind,
                    each.url,
                    headers=each.headers,
                    **each.credentials,
                )
            if old is None or old.sealed != new.sealed:
                self.changes.append(f"{place}: {'replace' if old else 'add'} endpoint {new}")
        if entry.checks is not None and environment.checks != dump_checks(entry.checks):
            with about(entry.at["checks"]):
                endpoints.require_checks(self._actor, environment, dump_checks(entry.checks))
            names = ", ".join(check.name for check in entry.checks)
            self.changes.append(f"{place}: require {f'checks {names}' if names else 'no check'}")

    def _hold(self, environment: Environment, entry: HoldEntry) -> None:
        with about(entry.at):
            if access.owner_of(environment.cluster_id, entry.namespace) != environment:
                raise BadInput("namespace", f"{environment} has no namespace {entry.namespace}")
        if isinstance(entry.plan, Plan):
            plan = entry.plan.for_hold()
        else:
            with about(entry.plan):
                plan = saved_plans.resolve(environment.team, entry.plan.value).for_hold()
        with about(entry.at):
            endpoints.require_known(environment, plan)
        target = {name: getattr(entry, name) for name in ("namespace", "kind", "name", "selector")}
        wanted = Hold(environment=environment, created_by=self._actor.name, **target)
        hold = hold_targets.same_target(wanted) or wanted
        if hold is wanted:
            hold.plan, doing = dump_plan(plan), "hold"
            holds.store(self._actor, hold, self._subjects.get(_key(hold), []), "")
        elif hold.plan != dump_plan(plan) and self._may_change(hold, entry, plan):
            old, hold.plan = copy(hold), dump_plan(plan)
            hold_changes.store(self._actor, old, hold, "")
            doing = "change the plan of the hold on"
        else:
            self.unchanged.append(hold)
            return
        self.touched.append((entry, hold, plan))
        self.changes.append(f"environment {environment.team}/{environment}: {doing} {hold}")

    def _may_change(self, hold: Hold, entry: HoldEntry, plan: Plan) -> bool:
        """A hold takes an edited saved plan only if the file lists that plan.

        The reason is that any releaser can edit a saved plan.
        """
        in_file = isinstance(entry.plan, Plan)
        in_file |= (hold.environment.team.name, plan.name) in self._listed
        if in_file or parse_plan(hold.plan).name != plan.name:
            return True
        text = (
            f"The hold on {hold} keeps its copy of the saved plan {plan.name}, which has been "
            "edited outside this file. To use the new one, list it under `plans`"
        )
        self.warnings.append(Reason("plan_edited", text))
        return False
