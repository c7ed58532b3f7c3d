"""The controller's part in checks: begin those that are due, count restarts, and notice silence.

Each function says whether it changed anything, after which the pass must decide again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from django.db import transaction
from django.utils import timezone

from dashboard.controller import pod_history
from dashboard.controller.passes import Pass
from dashboard.engine import checks, decide, measuring
from dashboard.engine.measuring import Reading
from dashboard.engine.values import Intent, Verdict
from dashboard.kube.pods import Pod
from dashboard.kube.resources import dig
from dashboard.models import Release
from dashboard.models.checks import SILENT_FOR, CheckRun
from dashboard.plans.check import Check, Kind
from dashboard.plans.schedule import Opening
from dashboard.services import check_runs

_IN_PLACE = "apps.kruise.io/inplace-update-state"


@dataclass(frozen=True)
class Measured:
    """The pods that a release's checks are about."""

    pods: Sequence[Pod]
    survivors: bool = False  # of a scale-down, and so older than the release

    def inherited(self) -> dict[str, int]:
        """The restart counts of pods that had a life before this release."""
        return {
            pod.name: pod.restarts
            for pod in self.pods
            if self.survivors or _IN_PLACE in dig(pod.raw, "metadata.annotations", {})
        }

    def restarts(self, before: dict[str, int]) -> dict[str, int]:
        ignored = self.inherited() | before
        return {pod.name: max(0, pod.restarts - ignored.get(pod.name, 0)) for pod in self.pods}


def watch(this: Pass, release: Release, intent: Intent, measured: Measured) -> bool:
    """Before the decision, so that no gate opens on a pass that these pods have since undone."""
    if not intent.checked or intent.paused or intent.freeze or release.halt_code:
        return False
    opening = decide.next_gate(intent, release.progress)
    guarding = checks.guarding(intent, release.opened, opening)
    if not release.offered_at:
        return _fail_early(this, release, intent, measured, guarding, opening)
    if not guarding:
        return False
    with transaction.atomic():
        this.commit()
        runs = release.check_runs.filter(
            opening=release.opening,
            batch=checks.batch_of(opening),
            state__in=(Verdict.RUNNING, Verdict.PASSED),
        )
        changes = [_tend(this, release, run, measured) for run in runs if run.rule in guarding]
        if any(changes):
            return True
        aged = decide.to_confirm(intent, release.progress, this.now) if release.ready else []
        again = [r for r in runs if r.rule in aged and (measured.pods or not r.rule.reads_pods)]
        for run in again:
            check_runs.reopen(run, _names(this, release, measured))
    return bool(again)


def start(this: Pass, release: Release, intent: Intent, measured: Measured) -> bool:
    """After the decision, so that nothing starts for a gate that it has withdrawn."""
    # While scaling leaves the batch short of pods, what runs goes on and nothing new begins.
    if not release.ready or not (live := decide.live_checks(intent, release.progress, this.now)):
        return False
    opening = decide.next_gate(intent, release.progress)
    known = checks.results(intent, release.progress, opening)
    endings = {
        check: ending
        for check in (() if measured.pods else live)
        if (ending := checks.without_pods(intent, check, opening, to_zero=release.to_replicas == 0))
    }
    if not endings and all(check in known for check in live):
        return False
    with transaction.atomic():
        this.commit()
        for check in (check for check in live if check not in known):
            restarts = check.kind is Kind.RESTARTS
            subject = _counts(release, measured) if restarts else _names(this, release, measured)
            run = check_runs.begin(release, intent, check, checks.batch_of(opening), subject)
            if restarts:
                _count_restarts(release, run, measured)
        # Also those begun earlier: scaling can take the last new pod and leave the gate on offer.
        for run in release.check_runs.filter(state=Verdict.RUNNING) if endings else ():
            if run.rule in endings:
                check_runs.end(run, *endings[run.rule])
    return True


def _fail_early(
    this: Pass,
    release: Release,
    intent: Intent,
    measured: Measured,
    guarding: Sequence[Check],
    opening: Opening | None,
) -> bool:
    """A pod that keeps crashing never lets its batch reach the gate, and need not be waited for."""
    for check in guarding if release.opened else ():
        if check.kind is not Kind.RESTARTS:
            continue
        if not (reading := _restarts(release, check, measured, {})).ok:
            with transaction.atomic():
                this.commit()
                run = check_runs.begin(release, intent, check, checks.batch_of(opening), {})
                check_runs.note(run, reading)
                check_runs.end(run, Verdict.FAILED, reading.note)
                pod_history.reset_count(release)
                reason = checks.failed(check, reading.note)
                this.accept(release, decide.fail(intent, release.progress, reason, this.now))
                this.commit()
            return True
    return False


def _tend(this: Pass, release: Release, run: CheckRun, measured: Measured) -> bool:
    if not run.endpoint:
        return _count_restarts(release, run, measured)
    if run.state != Verdict.RUNNING:
        return False
    if (
        release.ready
        and measured.pods
        and (names := _names(this, release, measured)) != run.subject
    ):
        run.subject = names
        run.save(update_fields=["subject"])
    if run.look_at is None or this.now < run.look_at:
        return False
    # In two steps: after an outage of our own, the outbound worker gets its time to come back.
    if run.missed_at:
        minutes = SILENT_FOR.seconds // 60
        text = f"no outbound worker has reported on it for over {minutes} minutes"
        check_runs.end(run, Verdict.FAILED, text)
    else:
        run.missed_at, run.text = this.now, "a result is overdue. Is the outbound worker running?"
        run.save(update_fields=["missed_at", "text"])
    return True


def _restarts(
    release: Release, check: Check, measured: Measured, before: dict[str, int]
) -> Reading:
    history = pod_history.History.of(release)
    last = history.last_failure.text if history.last_failure else ""
    return measuring.of_restarts(check, measured.restarts(before), history.counted, last)


def _count_restarts(release: Release, run: CheckRun, measured: Measured) -> bool:
    if not measured.pods:
        return False
    if (before := measured.inherited() | run.subject["before"]) != run.subject["before"]:
        run.subject = {"before": before}
        run.save(update_fields=["subject"])
    reading = _restarts(release, run.rule, measured, before)
    ends = not reading.ok or (run.look_at is not None and timezone.now() >= run.look_at)
    if ends or not run.measurements or run.measurements[-1]["value"] != reading.value:
        check_runs.note(run, reading)
    if ends:
        check_runs.end(run, Verdict.PASSED if reading.ok else Verdict.FAILED, reading.note)
    if not reading.ok:
        pod_history.reset_count(release)
    return ends


def _counts(release: Release, measured: Measured) -> dict[str, Any]:
    """The first count seen stands, or resuming would forgive every restart since."""
    before = measured.inherited()
    for subject in release.check_runs.filter(endpoint="").values_list("subject", flat=True):
        before |= subject.get("before", {})
    return {"before": before}


def _names(this: Pass, release: Release, measured: Measured) -> dict[str, Any]:
    pods = sorted(pod.name for pod in measured.pods)
    batch = sorted(row["name"] for row in (this.pods or {}).get(release.opened, []))
    # Scaling can leave a batch with no pod, and an empty pattern would match unrelated series.
    return {"pods": pods, "batch_pods": batch or pods}
