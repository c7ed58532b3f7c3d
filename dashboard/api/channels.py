from typing import cast

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from dashboard.api.base import BaseAPIView
from dashboard.api.fields import CommaSeparatedField, IdField, StrictChoiceField
from dashboard.api.filters import FilterSerializer, TeamAndNameFilterSerializer
from dashboard.api.operations import Operation
from dashboard.api.plans import TEAM_HELP, team_named
from dashboard.api.request_serializers import EmptySerializer, StrictSerializer
from dashboard.models import Channel, ChannelKind, Delivery, Topic
from dashboard.services.notifications import channels

ENVIRONMENTS_HELP = "The names of the environments that it gets messages about. Empty means all."


class SubscriptionSerializer(StrictSerializer):
    events = serializers.ListField(child=StrictChoiceField(Topic.values, "events"), required=False)
    remind_minutes = serializers.IntegerField(required=False)
    environments = serializers.ListField(
        child=serializers.CharField(max_length=63), required=False, help_text=ENVIRONMENTS_HELP
    )


class NewChannelSerializer(SubscriptionSerializer):
    team = serializers.CharField(max_length=63, default="", help_text=TEAM_HELP)
    name = serializers.CharField(max_length=63)
    kind = StrictChoiceField(ChannelKind.values, "kind")
    address = serializers.CharField(help_text="A webhook or Apprise URL. It is never shown again.")


class DeliveryFilterSerializer(FilterSerializer):
    lookups = {"state": "state__in"}

    state = CommaSeparatedField(child=StrictChoiceField(Delivery.State.values), required=False)
    release = IdField(required=False)


class ChannelSerializer(serializers.ModelSerializer[Channel]):
    team = serializers.CharField(source="team.name")
    events = serializers.ListField(child=serializers.ChoiceField(Topic.values))
    environments = serializers.ListField(child=serializers.CharField(), help_text=ENVIRONMENTS_HELP)

    class Meta:
        model = Channel
        fields = [
            *("id", "team", "name", "kind", "hint"),
            *("events", "environments", "remind_minutes", "created_at"),
        ]


class AddedChannelSerializer(ChannelSerializer):
    secret = serializers.SerializerMethodField(
        help_text="The secret that signs a webhook. It is shown only in this answer."
    )

    class Meta(ChannelSerializer.Meta):
        fields = [*ChannelSerializer.Meta.fields, "secret"]

    def get_secret(self, channel: Channel) -> str | None:
        return cast(str | None, self.context["secret"])


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    class Meta:
        model = Delivery
        fields = [
            *("id", "key", "event", "release", "state", "attempts", "error"),
            *("created_at", "due_at", "ended_at"),
        ]


class ChannelListView(BaseAPIView):
    @Operation(
        "listChannels",
        "List notification channels",
        role="viewer",
        query=TeamAndNameFilterSerializer,
        response=ChannelSerializer,
    )
    def get(self, request: Request) -> Response:
        """Lists only the channels of teams in which you are an admin."""
        return self.paginate(channels.visible(self.actor))

    @Operation(
        "addChannel",
        "Add a notification channel",
        role="admin",
        body=NewChannelSerializer,
        response=AddedChannelSerializer,
        status=201,
    )
    def post(self, request: Request) -> Response:
        body = self.validated_body()
        added = channels.add(self.actor, team_named(self.actor, body.pop("team")), **body)
        return self.respond(added.channel, secret=added.secret)


class ChannelDetailView(BaseAPIView):
    @Operation("getChannel", "Show a channel", role="admin", response=ChannelSerializer)
    def get(self, request: Request, pk: int) -> Response:
        return self.respond(channels.get(self.actor, pk))

    @Operation(
        "changeChannel",
        "Change a channel's events, environments and reminders",
        role="admin",
        body=SubscriptionSerializer,
        response=ChannelSerializer,
    )
    def patch(self, request: Request, pk: int) -> Response:
        return self.respond(channels.change(self.actor, pk, **self.validated_body()))

    @Operation("deleteChannel", "Delete a channel", role="admin", status=204)
    def delete(self, request: Request, pk: int) -> Response:
        channels.delete(self.actor, pk)
        return self.respond()


class ChannelTestView(BaseAPIView):
    @Operation(
        "testChannel",
        "Queue a test message",
        role="admin",
        body=EmptySerializer,
        response=DeliverySerializer,
        status=202,
    )
    def post(self, request: Request, pk: int) -> Response:
        self.validated_body()
        return self.respond(channels.send_test(self.actor, pk))


class DeliveryListView(BaseAPIView):
    @Operation(
        "listDeliveries",
        "List a channel's messages",
        role="admin",
        query=DeliveryFilterSerializer,
        response=DeliverySerializer,
    )
    def get(self, request: Request, pk: int) -> Response:
        """A `merged` row is one release's part of the message that has the same `key`."""
        return self.paginate(channels.get(self.actor, pk).deliveries.all())
