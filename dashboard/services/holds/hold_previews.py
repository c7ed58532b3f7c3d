"""Preview a hold: the workloads that it would hold, and their batches. Nothing is written."""

from dataclasses import dataclass, field, replace

from dashboard.engine.policy import Policy
from dashboard.engine.status import steps_ahead
from dashboard.engine.traffic.report import TrafficReport
from dashboard.engine.values import Intent, Reason
from dashboard.kube import permissions, release_warnings, selectors
from dashboard.kube.client import Client
from dashboard.kube.errors import Denied, Missing
from dashboard.kube.resources import dig
from dashboard.kube.workloads import KINDS
from dashboard.models import Claim, Hold
from dashboard.plans.plan import Plan
from dashboard.plans.schedule import Step, closed
from dashboard.services.checks import endpoints
from dashboard.services.clusters import clusters
from dashboard.services.common.errors import BadInput, Refusal
from dashboard.services.common.fingerprints import fingerprint, require_same
from dashboard.services.holds import hold_coverage
from dashboard.services.policy import rules
from dashboard.services.workloads.inspection import (
    Subject,
    Target,
    inspect,
    require_permissions,
    survey_traffic,
)


@dataclass(frozen=True)
class Match:
    kind: str
    name: str
    subject: Subject | None = None  # None if it cannot be held
    refusal: str = ""
    other_hold: Hold | None = None  # the hold whose plan the workload follows instead
    steps: list[Step] = field(default_factory=list)
    traffic: TrafficReport | None = None  # the Services and routes, if the plan has traffic steps


@dataclass(frozen=True)
class Preview:
    hold: Hold
    plan: Plan
    matches: list[Match]
    warnings: list[Reason]

    @property
    def taken(self) -> list[Match]:
        """The matches that would follow this plan."""
        return [match for match in self.matches if match.steps]

    @property
    def subjects(self) -> list[Subject]:
        return [match.subject for match in self.matches if match.subject]

    @property
    def shown(self) -> str:
        matches = [(m.kind, m.name, bool(m.refusal), m.other_hold) for m in self.matches]
        hold = self.hold.environment_id, str(self.hold), self.hold.group, self.hold.order
        return fingerprint(*hold, self.plan, matches)

    def require(self, shown: str | None) -> None:
        require_same(shown, self.shown, "This differs from the preview you saw. Look again")


def examine(hold: Hold, plan: Plan) -> Preview:
    """Preview the hold.

    If a workload cannot be held, a hold by name is refused. Other holds get a warning.
    """
    endpoints.require_known(hold.environment, plan)
    matches, warnings = [], []
    with clusters.reaching(hold.environment.cluster) as client:
        for target in _targets(client, hold):
            try:
                subject = _holdable(client, hold, target, plan)
            except Refusal as error:
                # An already held workload would stay held, and each of its releases would halt.
                if hold.name or _is_held_by(hold, target):
                    raise
                matches.append(Match(target.kind, target.name, refusal=error.message))
                warnings.append(Reason(error.code, error.message))
                continue
            match = Match(target.kind, target.name, subject)
            if other := _stronger_hold(hold, subject):
                matches.append(replace(match, other_hold=other))
                text = f"{subject} continues to follow the plan of hold {other.pk}, on {other}"
                if hold.group not in ("", other.group):
                    text += f", and does not ship with group {hold.group}"
                warnings.append(Reason(hold_coverage.OTHER_HOLD, text))
                continue
            report, of_traffic = _survey(client, hold, subject, plan)
            matches.append(replace(match, steps=_steps(subject, plan), traffic=report))
            found = release_warnings.find(
                client, subject.kind, subject.obj, held=True, then={}, now={}
            )
            found += of_traffic
            warnings += [replace(each, text=f"{subject}: {each.text}") for each in found]
    if not any(match.steps for match in matches):
        warnings.append(hold_coverage.holds_nothing(hold, matches=bool(matches)))
    return Preview(hold, plan, matches, warnings)


def _targets(client: Client, hold: Hold) -> list[Target]:
    place = hold.environment.cluster.name, hold.namespace
    if hold.name:
        return [Target(*place, hold.kind, hold.name)]
    selector, targets = hold.selector and selectors.as_text(selectors.parse(hold.selector)), []
    for kind in [KINDS[hold.kind]] if hold.kind else KINDS.values():
        try:
            found = client.list(kind.resource, hold.namespace, selector)
        except (Missing, Denied):
            if not kind.optional:
                raise
            continue
        names = [o["metadata"]["name"] for o in found if not dig(o, "metadata.deletionTimestamp")]
        targets += [Target(*place, kind.name, name) for name in names]
    return [each for each in targets if f"{each.kind}/{each.name}" not in hold.detached]


def _holdable(client: Client, hold: Hold, target: Target, plan: Plan) -> Subject:
    subject = inspect(client, hold.environment, target)
    if refusal := subject.kind.refusal(subject.snapshot, subject.original, plan, hold=True):
        raise BadInput("unsupported", f"{subject} cannot be held. {refusal}")
    require_permissions(client, subject, permissions.needs_to_release(subject.kind, plan))
    return subject


def _survey(
    client: Client, hold: Hold, subject: Subject, plan: Plan
) -> tuple[TrafficReport | None, list[Reason]]:
    """The Services and routes, and the warnings about them."""
    if not plan.routed:
        return None, []
    try:
        found = survey_traffic(client, subject, subject.kind.fitted(plan), subject.stable)
    except Refusal as error:
        if hold.name:
            raise
        # A wider hold takes the workload even so. Otherwise its changes would have no gates.
        return None, [Reason(error.code, f"Each of its releases would halt. {error}")]
    return found.report, found.warnings


def _is_held_by(hold: Hold, target: Target) -> bool:
    named = {"workload__kind": target.kind, "workload__name": target.name}
    return bool(hold.pk) and Claim.objects.filter(hold=hold.pk, ended_at=None, **named).exists()


def _stronger_hold(hold: Hold, subject: Subject) -> Hold | None:
    """Another hold that has priority: a narrower one, or an older one that is as narrow."""
    first = None if hold.name else next(iter(subject.holds()), None)
    return first if first and first != hold and first.breadth <= hold.breadth else None


def _steps(subject: Subject, plan: Plan) -> list[Step]:
    """The batches for a change with an unknown author. A policy may then add one approval."""
    environment, total = subject.environment, subject.snapshot.replicas
    intent = Intent(
        closed(subject.kind.fitted(plan), total),
        policy=Policy(**environment.policy),
        author_known=False,
        required=rules.required_in(environment),
    )
    return steps_ahead(intent, total)
