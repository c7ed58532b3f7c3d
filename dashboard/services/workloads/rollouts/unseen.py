"""Compare a workload, as just read, with the records that the controller has made so far."""

from dashboard.engine.phases import Observation, ReleaseTemplates, external_phase
from dashboard.engine.values import State
from dashboard.kube import marks, templates
from dashboard.kube.resources import Json, dig
from dashboard.kube.workloads.base import Kind
from dashboard.models import Claim, Release


def spec_digest(obj: Json, claim: Claim | None) -> str:
    """The template that the owner means the workload to have, even if we have rewound the spec."""
    digest, found = templates.digest(dig(obj, "spec.template", {})), marks.read(obj)
    if claim is None:
        return digest
    digest = str(claim.aliases.get(digest, digest))
    if found and found.behind and digest == templates.digest(claim.stable):
        return found.completed([claim.rejected]).behind
    return digest


def has_change(kind: Kind, obj: Json, claim: Claim | None, release: Release | None) -> bool:
    """Whether somebody has made a change that the controller has yet to answer."""
    spec, found = spec_digest(obj, claim), marks.read(obj)
    if release and release.outcome == State.SUCCEEDED:
        return spec != release.digest
    if release and release.outcome:
        return spec not in (release.digest, release.base_digest, templates.digest(release.previous))
    # The workload was read first, so it may lack a write of ours that the records have already.
    written = bool(release and found and found.release == release.pk)
    claimed = claim is not None and claim.phase == Claim.Phase.HELD
    seen = Observation(
        spec=spec,
        stable=templates.digest(claim.stable if claim else release.previous if release else {}),
        rejected=claim.rejected if claim else "",
        release=_templates(release, written=written) if release else None,
        claimed=claimed,
        bypassed=bool(claimed and found and not kind.holds(obj, found.wrote)),
    )
    return external_phase(seen) is not None


def _templates(release: Release, *, written: bool) -> ReleaseTemplates:
    applied = written or release.origin == Release.Origin.OUTSIDE
    return ReleaseTemplates(release.base_digest, release.digest, applied, release.rolling_back)
