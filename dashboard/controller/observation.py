"""Turn a pass's rows and its snapshot into the plain values that `engine.phases` decides on."""

from dataclasses import replace

from dashboard.controller import claims, versions
from dashboard.controller.passes import Pass
from dashboard.engine.phases import Facts, Observation, Phase, ReleaseTemplates, external_phase
from dashboard.kube import marks, templates
from dashboard.kube.workloads.snapshot import Snapshot
from dashboard.models import Claim
from dashboard.services.groups import joining
from dashboard.services.workloads import inspection


def facts(context: Pass, external: Phase | None) -> Facts:
    claim, release = context.claim, context.template_release
    of_claim = Facts(
        external=external,
        hold=context.hold is not None,
        hold_unprotected=bool(context.protecting_writes),
        keeps_claim=bool(claims.next_plan(context)),
        claim=claim is not None,
        claim_written=claim is not None and claim.phase != Claim.Phase.TAKING,
        claim_returning=claims.returning(context),
        traffic_left=_has_traffic_left(context),
    )
    if release is None:
        return of_claim
    return replace(
        of_claim,
        release=True,
        gate_opened=release.opened > 0,
        applied=release.applied,
        stopped=release.stopped,
        rolling_back=release.rolling_back,
        finished=bool(release.outcome),
    )


def external_change(context: Pass, snapshot: Snapshot) -> Phase | None:
    """The phase that answers somebody else's change, if there is one to answer now."""
    if claims.returning(context):
        return None
    phase = external_phase(_observe(context, snapshot))
    if phase in (Phase.SUPERSEDED, Phase.TEMPLATE_CHANGED) and versions.recognize(
        context, snapshot
    ):
        return Phase.SAME_VERSION
    if phase is Phase.TEMPLATE_CHANGED and (context.release or not claims.next_plan(context)):
        return None  # a workload has one release at a time, and a release needs a plan
    return phase


def _has_traffic_left(context: Pass) -> bool:
    routing, release = context.claim.routing if context.claim else {}, context.template_release
    running = release.pk if release and not release.outcome else None
    return bool(routing) and routing["release"] != running


def _observe(context: Pass, snapshot: Snapshot) -> Observation:
    claim, release, obj = context.claim, context.template_release, snapshot.obj
    copied = claims.copied_from(context, snapshot) is not None
    ours = copied or claims.our_marks(context, snapshot) is not None
    claimed = claim is not None and claim.phase == Claim.Phase.HELD
    spec, rejected = claims.spec_digest(context, snapshot), claim.rejected if claim else ""
    if spec == rejected and joining.takes_rejected_template(context.workload, context.hold):
        rejected = ""
    return Observation(
        spec=spec,
        stable=templates.digest(claim.stable if claim else release.previous if release else {}),
        rejected=rejected,
        release=_templates(context),
        claimed=claimed,
        bypassed=claimed and not _still_holds(context, snapshot),
        copied=copied and claim is None,
        taken_over=bool((claim or release) and not ours and inspection.foreign_claim(obj, claim)),
    )


def _templates(context: Pass) -> ReleaseTemplates | None:
    release = context.template_release
    if release is None or release.outcome:
        return None
    return ReleaseTemplates(
        release.base_digest, release.digest, release.applied, release.rolling_back
    )


def _still_holds(context: Pass, snapshot: Snapshot) -> bool:
    found, obj = snapshot.read_marks(), snapshot.obj
    return context.kind.holds(obj, found.wrote if found else {}) and not marks.rival(obj)
