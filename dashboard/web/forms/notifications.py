"""The forms of notification channels."""

from collections.abc import Sequence
from typing import Any

from django import forms

from dashboard.models import ChannelKind, Team, Topic


class NamesField(forms.MultipleChoiceField):
    def valid_value(self, value: str) -> bool:
        """The service checks the names, after it has checked the role."""
        return True


class SubscriptionForm(forms.Form):
    events = forms.MultipleChoiceField(
        label="Events",
        choices=Topic.choices,
        initial=Topic.values,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    remind_minutes = forms.IntegerField(label="Remind after (minutes)", initial=60)
    environments = NamesField(
        label="Environments", required=False, widget=forms.CheckboxSelectMultiple
    )

    def offer(self, team: Team, listed: Sequence[str] = ()) -> None:
        """A removed environment keeps its box, or saving the form could widen the channel."""
        names = {each.name: each.name for each in team.environments.all()}
        removed = {name: f"{name} (removed)" for name in listed if name not in names}
        field: Any = self.fields["environments"]
        field.choices = list((names | removed).items())


class ChannelForm(SubscriptionForm):
    name = forms.CharField(label="Name")
    kind = forms.ChoiceField(label="Kind", choices=ChannelKind.choices)
    address = forms.CharField(
        label="Address",
        widget=forms.PasswordInput({"class": "code", "autocomplete": "off"}, render_value=True),
    )
