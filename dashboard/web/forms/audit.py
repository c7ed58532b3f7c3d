"""The filters of the history and of the report."""

from datetime import date, timedelta

from django import forms
from django.core.validators import MaxValueValidator


def _day(label: str) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        widget=forms.DateInput({"type": "date"}),
        validators=[MaxValueValidator(date.max - timedelta(days=1))],
    )


def _word(label: str, **attrs: str) -> forms.CharField:
    widget = forms.TextInput({"autocapitalize": "off", "spellcheck": "false", **attrs})
    return forms.CharField(label=label, required=False, widget=widget)


class PeriodForm(forms.Form):
    since = _day("From (UTC)")
    until = _day("Through")


class SearchForm(PeriodForm):
    field_order = ["actor", "workload", "action", "release"]

    actor = _word("Person")
    workload = _word("Workload", placeholder="web, or shop/web")
    action = _word("Action", list="actions")
    release = forms.IntegerField(
        label="Release",
        required=False,
        min_value=0,
        max_value=2**63 - 1,
        widget=forms.TextInput({"inputmode": "numeric"}),
    )
