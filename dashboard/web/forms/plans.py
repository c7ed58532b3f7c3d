"""The forms that choose a plan or edit one."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from dashboard.models import SavedPlan, Team
from dashboard.plans.documents import MAX_BYTES, Imported, read_plan
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import PlanError
from dashboard.plans.yaml_events import as_text
from dashboard.services.common.errors import BadInput
from dashboard.web.forms.common import CODE_INPUT, CommentForm, code_field


def plan_text_field() -> forms.CharField:
    hint = "batches:\n  - replicas: 1\n  - replicas: 30%\n    approvals: 2\n  - replicas: 100%"
    widget = forms.Textarea(CODE_INPUT | {"rows": 8, "placeholder": hint})
    # Stripping would change the first line's indentation, and the line numbers in messages.
    return forms.CharField(label="Plan file", required=False, strip=False, widget=widget)


def read_given_plan(source: str | bytes) -> Imported:
    try:
        return read_plan(source)
    except PlanError as error:
        raise BadInput("plan", f"The plan cannot be used: {error}") from error


class PlanChoiceForm(CommentForm):
    SHORT = "1, 30%, 100%"

    source = forms.ChoiceField(
        label="Plan", choices=[(name, name) for name in ("saved", "short", "pasted")]
    )
    saved = forms.CharField(label="Saved plan", required=False)
    short = code_field("Batch sizes")
    pasted = plan_text_field()

    def __init__(self, data: Any, plans: QuerySet[SavedPlan]) -> None:
        self.plans = list(plans)
        initial = {"source": "saved" if self.plans else "short", "short": self.SHORT}
        super().__init__(data, initial=initial)

    def plan(self) -> Imported:
        values = self.cleaned_data
        if values["source"] == "pasted":
            return read_given_plan(values["pasted"])
        given = values["short"]
        if values["source"] == "saved":
            given = next((p.plan for p in self.plans if str(p.pk) == values["saved"]), None)
            if given is None:
                raise BadInput("plan", "That saved plan no longer exists. Choose another")
        try:
            return Imported(parse_plan(given), "Rolloutweb plan")
        except PlanError as error:
            raise BadInput("plan", f"The plan cannot be used: {error}") from error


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
        # A browser does not send an upload twice, so the file's text goes into the text field.
        # It is the original text, because later previews list what could not be imported from it.
        self.show(text=as_text(source), name=self.cleaned_data["name"] or imported.plan.name)
        return imported

    def show(self, **values: str) -> None:
        """Put these in the page in place of what was sent."""
        self.data = dict(self.data.items()) | values
