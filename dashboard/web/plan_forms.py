"""The form of the plan editor."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from dashboard.models import Team
from dashboard.plans.documents import MAX_BYTES, Imported
from dashboard.plans.yaml_events import as_text
from dashboard.web.forms import plan_text_field, read_given_plan


class SavePlanForm(forms.Form):
    name = forms.CharField(label="Name", required=False)
    text = plan_text_field()
    replicas = forms.CharField(
        label="Try it with this many replicas",
        required=False,
        initial="10",
        widget=forms.NumberInput({"min": 0}),
    )
    # When the plan being edited was last saved, as the editor found it.
    seen = forms.DateTimeField(label="The version edited", required=False, widget=forms.HiddenInput)
    file = forms.FileField(
        label="Or upload a file", required=False, widget=forms.FileInput({"data-submits": "check"})
    )

    def __init__(self, data: Any, files: Any, teams: QuerySet[Team]) -> None:
        super().__init__(data, files)
        self.fields["team"] = forms.ModelChoiceField(teams, label="Team", empty_label=None)

    def plan(self) -> Imported:
        if not (upload := self.cleaned_data["file"]):
            return read_given_plan(self.cleaned_data["text"])
        imported = read_given_plan(source := upload.read(MAX_BYTES + 1))
        # A browser does not send an upload twice, so its text takes its place. That is the file's
        # own text, since every later preview needs it to say what does not carry over.
        self.show(text=as_text(source), name=self.cleaned_data["name"] or imported.plan.name)
        return imported

    def show(self, **values: str) -> None:
        """Put these in the page in place of what was sent."""
        self.data = dict(self.data.items()) | values
