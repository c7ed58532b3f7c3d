"""Keep a held workload on its stable version, between releases."""

from dashboard.controller import claimed_writes, claims
from dashboard.controller.passes import AT_REST, SOON, Next, Pass
from dashboard.engine.values import Reason
from dashboard.kube import protection, templates
from dashboard.kube.workloads.base import Snapshot
from dashboard.models import Claim


def keep_stable(context: Pass, snapshot: Snapshot) -> Next:
    """A release that has its outcome ends here, once the workload is seen to be at rest."""
    claim, finished = context.claim, context.template_release
    assert claim
    claim.return_to_rest(finished)
    _update_notice(context, claim, snapshot)
    writes = claimed_writes.at_rest(context, claim, snapshot)
    if finished and writes.motion.quiet:
        context.end(finished)
        return context.commit_and_requeue()
    context.send(writes)
    return context.after(AT_REST if writes.motion.quiet else SOON)


def protect(context: Pass, snapshot: Snapshot) -> Next:
    """Correct the owners of the holding field: see `hold_protection`."""
    context.commit()
    context.write(context.protecting_writes)
    return context.now


def _update_notice(context: Pass, claim: Claim, snapshot: Snapshot) -> None:
    spec = claims.spec_digest(context, snapshot)
    if spec == claim.rejected:
        context.notify(_rejected_notice(context, snapshot, spec))
        return
    if spec == templates.digest(claim.stable):
        if context.workload.notice_code == "rejected":
            # The owner has withdrawn the rejected template. If they apply it once more, that is
            # deliberate and opens a release.
            claim.reject("")
        if claim.contested and not claims.rewind_undone(context, snapshot):
            claim.record_drifts([], contested=False)
    unprotected = Reason(protection.UNPROTECTED, claim.unprotected)
    context.notify(unprotected if claim.unprotected else None, audited=False)


def _rejected_notice(context: Pass, snapshot: Snapshot, spec: str) -> Reason:
    has_pods = snapshot.pods_of(spec) or claims.rewound(context, snapshot)
    if has_pods and not context.template_release:
        # Use another code, so that our own rewind is not mistaken for the owner's withdrawal.
        text = "Pods were started from the template that was rolled back, and are being replaced"
        return Reason("excess", text)
    text = (
        "The template that was rolled back has been applied again. No pod will run it. "
        "Revert the change in Git, or wherever it is deployed from. "
        "To try it again, start a release of it here"
    )
    return Reason("rejected", text)
