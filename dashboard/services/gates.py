"""The gate that each batch had or will have, also where a release was let past it."""

from collections.abc import Sequence

from dashboard.engine import status
from dashboard.models import Batch, Release
from dashboard.plans.plan import Gate
from dashboard.services import check_results, rules


def by_batch(release: Release, batches: Sequence[Batch]) -> dict[int, Gate]:
    checks = check_results.guarding(release)
    if skipped := {batch.number for batch in batches if batch.skipped_by}:
        whole = rules.with_every_gate(release, rules.intent_of(release))
        steps = status.steps_ahead(whole, release.total)
        checks |= {step.number: step.gate.checks for step in steps if step.number in skipped}
    return {b.number: Gate(b.approvals_needed, b.wait, checks.get(b.number, ())) for b in batches}
