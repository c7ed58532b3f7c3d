"""What people decide about a release. Each answers with the release as it then is."""

from collections.abc import Callable
from typing import Any

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import ReleaseShape
from dashboard.services.common import access
from dashboard.services.policy import emergencies
from dashboard.services.releases import decisions, lifecycle_hooks


def _expect(whose: str) -> serializers.CharField:
    return serializers.CharField(
        max_length=100, default=None, help_text=f"409 unless this is still {whose}."
    )


class AtGate(inputs.Commented):
    batch = inputs.number(help_text="409 unless this is the batch that awaits approval.")
    expect = _expect("the gate's `expect`")


class Decided(inputs.Commented):
    expect = _expect("the release's `expect` for this decision")


class Rollback(Decided):
    force = serializers.BooleanField(
        default=False, help_text="Remove every new pod, even if that lowers availability."
    )


class HookedPod(inputs.Commented):
    pod = serializers.CharField(max_length=253)


class Reasoned(inputs.Input):
    reason = serializers.CharField(max_length=2000)


class Overriding(Reasoned):
    expect = _expect("the release's `expect` for this decision")


def _view(
    name: str,
    summary: str,
    role: str,
    service: Callable[..., object],
    body: type[inputs.Input] = Decided,
) -> Any:
    """The body's fields are the service's keyword arguments."""

    class Decision(Endpoint):
        @Operation(name, summary, role, ReleaseShape, body=body)
        def post(self, request: Request, pk: int) -> Response:
            try:
                body = self.body()
            except Exception:
                access.release(self.actor, pk)  # another team's is 404, whatever the body says
                raise
            service(self.actor, pk, **body)
            return self.answer(access.release(self.actor, pk))

    return Decision.as_view()


class Revert(Endpoint):
    @Operation(
        "revertRelease",
        "Emergency: go back to the version before a finished release",
        "releaser",
        ReleaseShape,
        body=Reasoned,
    )
    def post(self, request: Request, pk: int) -> Response:
        """Answers with the release that does it, past gates, policy and freezes."""
        access.release(self.actor, pk)
        release = emergencies.revert(self.actor, pk, **self.body())
        return self.answer(access.release(self.actor, release.pk))


VIEWS = {
    "approve": _view(
        "approveBatch", "Approve the batch on offer", "approver", decisions.approve, AtGate
    ),
    "reject": _view(
        "rejectBatch", "Reject the batch on offer", "approver", decisions.reject, AtGate
    ),
    "pause": _view("pauseRelease", "Pause a release", "releaser", decisions.pause),
    "resume": _view(
        "resumeRelease", "Resume a paused or halted release", "releaser", decisions.resume
    ),
    "rollback": _view(
        "rollBackRelease", "Roll back a release", "releaser", decisions.rollback, Rollback
    ),
    "promote": _view(
        "promoteRelease", "Approve all the remaining gates", "approver", decisions.promote
    ),
    "release-hook": _view(
        "releaseHook",
        "Remove a hook's markers from a CloneSet's pod",
        "approver",
        lifecycle_hooks.release_hook,
        HookedPod,
    ),
    "rearm-hook": _view(
        "rearmHook",
        "Put a hook's markers back on a CloneSet's pod",
        "approver",
        lifecycle_hooks.rearm_hook,
        HookedPod,
    ),
    "revert": Revert.as_view(),
    "override": _view(
        "overridePolicy",
        "Emergency: ship past the gates and the policy",
        "admin",
        emergencies.override,
        Overriding,
    ),
    "override-freeze": _view(
        "overrideFreeze",
        "Emergency: let a release go on during a freeze",
        "admin",
        emergencies.override_freeze,
        Overriding,
    ),
}
