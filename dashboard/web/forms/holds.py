"""The forms of holds."""

from typing import Any

from django import forms
from django.db.models import QuerySet

from dashboard.models import Environment, SavedPlan
from dashboard.services.workloads.inspection import Target
from dashboard.web.forms.common import code_field
from dashboard.web.forms.plans import PlanChoiceForm


class SelectorHoldForm(PlanChoiceForm):
    namespace = code_field("Namespace", required=True)
    selector = code_field("Label selector", required=True, placeholder="tier=web,track!=dev")
    kind = forms.CharField(label="Kind", required=False)

    def __init__(
        self, data: Any, plans: QuerySet[SavedPlan], environments: QuerySet[Environment]
    ) -> None:
        super().__init__(data, plans)
        names = sorted({environment.cluster.name for environment in environments})
        self.fields["cluster"] = forms.ChoiceField(label="Cluster", choices=[(n, n) for n in names])

    def target(self) -> Target:
        values = self.cleaned_data
        return Target(values["cluster"], values["namespace"], values["kind"], "")
