from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api import inputs
from dashboard.api.base import Endpoint
from dashboard.api.operations import Operation
from dashboard.api.plans import ONLY_TEAM, team_named
from dashboard.api.shapes import Derived, word
from dashboard.models import Channel, ChannelKind, Delivery, Topic
from dashboard.services.notifications import channels


class Subscription(inputs.Input):
    events = serializers.ListField(child=inputs.Choice(Topic.values, "events"), required=False)
    remind_minutes = serializers.IntegerField(required=False)


class NewChannel(Subscription):
    team = serializers.CharField(max_length=63, default="", help_text=ONLY_TEAM)
    name = serializers.CharField(max_length=63)
    kind = inputs.Choice(ChannelKind.values, "kind")
    address = serializers.CharField(help_text="A webhook or Apprise URL. It is never shown again.")


class DeliveryFilters(inputs.Paged):
    lookups = {"state": "state__in"}

    state = inputs.Several(child=inputs.Choice(Delivery.State.values), required=False)
    release = inputs.number(required=False)


class ChannelShape(serializers.ModelSerializer[Channel]):
    team = serializers.CharField(source="team.name")
    events = serializers.ListField(child=word(Topic))

    class Meta:
        model = Channel
        fields = ["id", "team", "name", "kind", "hint", "events", "remind_minutes", "created_at"]


class AddedChannel(ChannelShape):
    secret = Derived(
        serializers.CharField(allow_null=True),
        help_text="What a webhook is signed with. It is shown only here.",
    )

    class Meta(ChannelShape.Meta):
        fields = [*ChannelShape.Meta.fields, "secret"]


class DeliveryShape(serializers.ModelSerializer[Delivery]):
    class Meta:
        model = Delivery
        fields = [
            *("id", "key", "event", "release", "state", "attempts", "error"),
            *("created_at", "due_at", "ended_at"),
        ]


class Channels(Endpoint):
    @Operation(
        "listChannels",
        "List notification channels",
        "viewer",
        ChannelShape,
        query=inputs.ByTeamAndName,
    )
    def get(self, request: Request) -> Response:
        """Only those of teams in which you are an admin."""
        return self.page(channels.visible(self.actor))

    @Operation("addChannel", "Add a notification channel", "admin", AddedChannel, 201, NewChannel)
    def post(self, request: Request) -> Response:
        body = self.body()
        added = channels.add(self.actor, team_named(self.actor, body.pop("team")), **body)
        return self.answer(added.channel, secret=added.secret)


class OneChannel(Endpoint):
    @Operation("getChannel", "Show a channel", "admin", ChannelShape)
    def get(self, request: Request, pk: int) -> Response:
        return self.answer(channels.get(self.actor, pk))

    @Operation(
        "changeChannel", "Change what a channel hears", "admin", ChannelShape, body=Subscription
    )
    def patch(self, request: Request, pk: int) -> Response:
        return self.answer(channels.change(self.actor, pk, **self.body()))

    @Operation("deleteChannel", "Delete a channel", "admin", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        channels.delete(self.actor, pk)
        return self.answer()


class Test(Endpoint):
    @Operation("testChannel", "Queue a test message", "admin", DeliveryShape, 202, inputs.Input)
    def post(self, request: Request, pk: int) -> Response:
        self.body()
        return self.answer(channels.send_test(self.actor, pk))


class Deliveries(Endpoint):
    @Operation(
        "listDeliveries", "List a channel's messages", "admin", DeliveryShape, query=DeliveryFilters
    )
    def get(self, request: Request, pk: int) -> Response:
        return self.page(channels.get(self.actor, pk).deliveries.all())
