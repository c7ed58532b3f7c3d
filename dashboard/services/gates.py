"""The gate that each batch had or will have, also where a release was let past it."""

from collections.abc import Sequence

from dashboard.engine import status
from dashboard.engine.values import Verdict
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


def skips(release: Release, batches: Sequence[Batch]) -> dict[int, str]:
    """By batch, who skipped its gate and which of its checks they did not, as a sentence."""
    if not (skipped := [batch for batch in batches if batch.skipped_by]):
        return {}
    ahead = check_results.guarding(release)
    passed = release.check_runs.filter(state=Verdict.PASSED).defer("subject", "measurements")
    sentences = {}
    for batch in skipped:
        if batch.opened_at:
            verb, kept = "Skipped", [run.rule for run in passed if run.batch == batch.number]
        else:
            verb, kept = "To be skipped", list(ahead.get(batch.number, ()))
        names = list(dict.fromkeys(check.name for check in kept))
        but = f", except for the check{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""
        sentences[batch.number] = f"{verb} by {batch.skipped_by}{but}"
    return sentences
