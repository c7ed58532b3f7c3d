"""Forms only parse. Whether their values make sense is for the services to say."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from dashboard.models import SavedPlan
from dashboard.plans.documents import Imported, read_plan
from dashboard.plans.parse import parse_plan
from dashboard.plans.plan import PlanError
from dashboard.services.common.errors import BadInput

_CODE = {"class": "code", "spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}


def code_field(label: str, *, required: bool = False, **attrs: str) -> forms.CharField:
    return forms.CharField(label=label, required=required, widget=forms.TextInput(_CODE | attrs))


def plan_text_field() -> forms.CharField:
    hint = "batches:\n  - replicas: 1\n  - replicas: 30%\n    approvals: 2\n  - replicas: 100%"
    widget = forms.Textarea(_CODE | {"rows": 8, "placeholder": hint})
    # Stripping would change the first line's indentation, and the line numbers in messages.
    return forms.CharField(label="Plan file", required=False, strip=False, widget=widget)


def read_given_plan(source: str | bytes) -> Imported:
    try:
        return read_plan(source)
    except PlanError as error:
        raise BadInput("plan", f"The plan cannot be used: {error}") from error


class SetupForm(forms.Form):
    name = forms.CharField(
        label="User name", widget=forms.TextInput({"autofocus": True, "autocomplete": "username"})
    )
    password = forms.CharField(
        label="Password",
        strip=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}, render_value=True),
    )
    team = forms.CharField(label="Team")


class CommentForm(forms.Form):
    comment = forms.CharField(
        label="Comment",
        required=False,
        max_length=2000,
        widget=forms.Textarea(
            {"rows": 2, "placeholder": "Optional. Kept with your decision", "data-draft": True}
        ),
    )


class DecisionForm(CommentForm):
    expect = forms.CharField(required=False)  # left out, it matches nothing


class StopForm(CommentForm):
    """A pause or a rollback is taken even from a page that does not say what it showed."""

    expect = forms.CharField(required=False, empty_value=None)


class ApproveForm(CommentForm):
    batch = forms.IntegerField(label="Batch")
    expect = forms.CharField(label="The offer shown")


class HookForm(CommentForm):
    pod = forms.CharField(label="Pod")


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


class StartForm(PlanChoiceForm):
    change = forms.ChoiceField(
        label="Change", choices=[("images", "images"), ("size", "size")], initial="images"
    )
    replicas = forms.IntegerField(label="Replicas", required=False, min_value=0)

    def __init__(self, data: Any, plans: QuerySet[SavedPlan], images: dict[str, str]) -> None:
        super().__init__(data, plans)
        self.containers = list(images)
        for container, image in images.items():
            field = self.fields[f"image-{container}"] = code_field(container)
            field.initial, field.show_hidden_initial = image, True

    def image_fields(self) -> list[forms.BoundField]:
        return [self[f"image-{container}"] for container in self.containers]

    def images(self) -> dict[str, str]:
        """Only those that were edited, so that an old page cannot take a sidecar back."""
        edited = [name for name in self.containers if f"image-{name}" in self.changed_data]
        return {name: self.cleaned_data[f"image-{name}"] for name in edited or self.containers}


class AgainForm(PlanChoiceForm):
    source = forms.ChoiceField(
        label="Plan", choices=[(name, name) for name in ("same", "saved", "short", "pasted")]
    )

    def __init__(self, data: Any, plans: QuerySet[SavedPlan], same: object) -> None:
        super().__init__(data, plans)
        self.same = parse_plan(same) if same else None

    def plan(self) -> Imported:
        if self.cleaned_data["source"] != "same":
            return super().plan()
        if self.same is None:
            raise BadInput("plan", "That release ran without its gates, so choose a plan")
        return Imported(self.same, "Rolloutweb plan")
