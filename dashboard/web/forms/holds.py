"""The forms of holds."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from dashboard.models import Environment, SavedPlan
from dashboard.services.groups.starting import HIGHEST_ORDER
from dashboard.services.workloads.inspection import Target
from dashboard.web.forms.common import code_field
from dashboard.web.forms.plans import PlanChoiceForm


class HoldForm(PlanChoiceForm):
    group = code_field("Group", placeholder="None")
    order = forms.IntegerField(
        label="Order",
        required=False,
        widget=forms.NumberInput({"min": 0, "max": HIGHEST_ORDER, "placeholder": "0"}),
    )

    def grouping(self) -> dict[str, Any]:
        return {"group": self.cleaned_data["group"], "order": self.cleaned_data["order"] or 0}

    def options(self) -> dict[str, Any]:
        """The keyword arguments of `holds.preview` and `holds.place`."""
        return self.grouping()


class SelectorHoldForm(HoldForm):
    namespace = code_field("Namespace", required=True)
    selector = code_field("Label selector", placeholder="tier=web,track!=dev")
    whole_namespace = forms.BooleanField(label="Hold the whole namespace", required=False)
    kind = forms.CharField(label="Kind", required=False)

    def __init__(
        self, data: Any, plans: QuerySet[SavedPlan], environments: QuerySet[Environment]
    ) -> None:
        super().__init__(data, plans)
        names = sorted({environment.cluster.name for environment in environments})
        self.fields["cluster"] = forms.ChoiceField(label="Cluster", choices=[(n, n) for n in names])

    def clean(self) -> None:
        if bool(self.cleaned_data.get("selector")) == self.cleaned_data["whole_namespace"]:
            self.add_error("selector", "Either give one, or choose to hold the whole namespace.")

    def options(self) -> dict[str, Any]:
        covers = {key: self.cleaned_data[key] for key in ("selector", "whole_namespace")}
        return self.grouping() | covers

    def target(self) -> Target:
        values = self.cleaned_data
        return Target(values["cluster"], values["namespace"], values["kind"], "")
