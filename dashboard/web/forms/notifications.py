"""The forms of notification channels."""

from django import forms

from dashboard.models import ChannelKind, Topic


class SubscriptionForm(forms.Form):
    events = forms.MultipleChoiceField(
        label="Events",
        choices=Topic.choices,
        initial=Topic.values,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    remind_minutes = forms.IntegerField(label="Remind after (minutes)", initial=60)


class ChannelForm(SubscriptionForm):
    name = forms.CharField(label="Name")
    kind = forms.ChoiceField(label="Kind", choices=ChannelKind.choices)
    address = forms.CharField(
        label="Address",
        widget=forms.PasswordInput({"class": "code", "autocomplete": "off"}, render_value=True),
    )
