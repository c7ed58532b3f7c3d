from typing import Any

from django.db.models import Prefetch, Q
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.release_shapes import ReleasePreview, ReleaseRow, ReleaseShape
from dashboard.api.shapes import Json
from dashboard.engine.values import State
from dashboard.models import Batch, Release
from dashboard.services.accounts import usernames
from dashboard.services.common import access
from dashboard.services.common.access import Actor
from dashboard.services.releases import idempotency, overview, proposals, releases

KEY, REPLAYED = "Idempotency-Key", "Idempotent-Replayed"
_ONCE: dict[str, Any] = {
    "headers": {
        KEY: "1 to 255 printable ASCII characters, such as a UUID or a pipeline's run id. The same "
        "key and body from the same account answer with the same release, at any later time. "
        "Another body is refused with 409 `idempotency_key_reused`."
    },
    "answer_headers": {REPLAYED: "`true` if an earlier request with this key started it."},
}


class NewRelease(inputs.Targeted):
    """With either `images` or `replicas`."""

    images = serializers.DictField(
        child=serializers.CharField(max_length=1000), default=dict, help_text="By container."
    )
    replicas = serializers.IntegerField(default=None, help_text="The size to scale to.")


class Again(inputs.Commented):
    plan = Json("PlanOrName", default=None, help_text="By default the earlier release's own.")
    before = serializers.BooleanField(
        required=False, help_text="Release the version that it replaced, not its own."
    )


def _either(wanted: bool, matches: Q) -> Q:
    return matches if wanted else ~matches


class ReleaseFilters(inputs.Period, inputs.ByWorkload):
    lookups = {
        "team": "team__name",
        "environment": "environment__name",
        "cluster": "workload__cluster__name",
        "namespace": "workload__namespace",
        "kind": "workload__kind",
        "name": "workload__name",
        "state": "state__in",
        "started_by": lambda actor, name: Q(started_by=usernames.stored(name)),
        "open": "ended_at__isnull",
        "since": "created_at__gte",
        "until": "created_at__lt",
        "waiting_for_me": lambda actor, wanted: _either(wanted, overview.waiting_for(actor)),
        "needs_attention": lambda actor, wanted: _either(wanted, overview.needs_attention()),
        "search": lambda actor, words: overview.matching(words),
    }

    team = inputs.optional()
    environment = inputs.optional()
    workload = inputs.number(required=False, help_text="Its id.")
    state = inputs.Several(child=inputs.Choice([state.value for state in State]), required=False)
    open = serializers.BooleanField(required=False)
    change = inputs.Choice(Release.Change.values, required=False)
    origin = inputs.Choice(Release.Origin.values, required=False)
    started_by = inputs.optional("A user name.")
    waiting_for_me = serializers.BooleanField(
        required=False, help_text="At a gate that you can approve, and have not."
    )
    needs_attention = serializers.BooleanField(
        required=False, help_text="Halted, paused, or with pods in trouble."
    )
    search = inputs.search(
        "Words, each in the workload, cluster, environment, new image, author, approver or commit, "
        "or the id."
    )


def _request(body: dict[str, Any]) -> proposals.Request:
    return proposals.Request(inputs.target_of(body), body["plan"], body["images"], body["replicas"])


def _again(actor: Actor, pk: int, body: dict[str, Any]) -> proposals.Request:
    return releases.again(actor, pk, body["plan"], before=body.get("before", False))


class Starting(Endpoint):
    def start(self, wanted: proposals.Request, body: dict[str, Any]) -> Response:
        if (key := self.request.headers.get(KEY)) is None:
            return self.answer(releases.start(self.actor, wanted, body["comment"]))
        replay = idempotency.replay_for(self.actor, key, [self.operation.id, self.kwargs, body])
        response = self.answer(releases.start(self.actor, wanted, body["comment"], replay))
        if replay.pk is None:  # an earlier request with this key started it
            response[REPLAYED] = "true"
        return response


class Releases(Starting):
    @Operation("listReleases", "List releases", "viewer", ReleaseRow, query=ReleaseFilters)
    def get(self, request: Request) -> Response:
        """Without their pods. `since` and `until` are about when they were started."""
        batches = Prefetch("batches", Batch.objects.defer("pods"))
        return self.page(
            access.releases(self.actor)
            .defer("samples", "template", "previous")
            .prefetch_related(batches)
        )

    @Operation(
        "startRelease", "Start a release", "releaser", ReleaseShape, 201, NewRelease, **_ONCE
    )
    def post(self, request: Request) -> Response:
        """Nothing is written to the cluster before the first gate opens."""
        body = self.body()
        return self.start(_request(body), body)


class Previews(Endpoint):
    @Operation(
        "previewRelease",
        "Show what a release would do",
        "releaser",
        ReleasePreview,
        body=NewRelease,
    )
    def post(self, request: Request) -> Response:
        """It is refused as starting would be, and starts nothing."""
        return self.answer(releases.preview(self.actor, _request(self.body())))


class OneRelease(Endpoint):
    @Operation("getRelease", "Show a release, with its gate and its pods", "viewer", ReleaseShape)
    def get(self, request: Request, pk: int) -> Response:
        """`GET audit/?release=ID` is its timeline."""
        release = access.release(self.actor, pk)
        releases.freshen(release)
        return self.answer(release)


class ReleaseAgain(Starting):
    @Operation(
        "releaseAgain", "Release this version again", "releaser", ReleaseShape, 201, Again, **_ONCE
    )
    def post(self, request: Request, pk: int) -> Response:
        """Starts a new release of this one's whole pod template."""
        body = self.body()
        return self.start(_again(self.actor, pk, body), body)


class AgainPreview(Endpoint):
    @Operation(
        "previewReleaseAgain",
        "Show what releasing this version again would do",
        "releaser",
        ReleasePreview,
        body=Again,
    )
    def post(self, request: Request, pk: int) -> Response:
        wanted = _again(self.actor, pk, self.body())
        return self.answer(releases.preview(self.actor, wanted))
