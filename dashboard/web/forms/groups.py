"""The forms that start a group, and the one that decides on several releases at once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.db.models import QuerySet

from dashboard.models import SavedPlan, Workload
from dashboard.services.common.errors import BadInput
from dashboard.services.releases.reviews import Shown
from dashboard.web.forms.common import CommentForm, code_field
from dashboard.web.forms.plans import PlanChoiceForm

_TICK = re.compile(r"(\d{1,18}):(\d{1,9}):(\w+):\w+", re.ASCII)


@dataclass(frozen=True)
class MemberFields:
    workload: Workload
    images: dict[str, forms.BoundField]  # by container
    order: forms.BoundField

    def edited_images(self) -> dict[str, str]:
        """Only the edited images, so that an old page cannot undo a sidecar's update."""
        typed = {name: field.form.cleaned_data[field.name] for name, field in self.images.items()}
        changed = self.order.form.changed_data
        return {name: typed[name] for name in typed if self.images[name].name in changed} or typed


class GroupForm(PlanChoiceForm):
    name = code_field("Name of the group", placeholder="checkout")

    def __init__(
        self, data: Any, plans: QuerySet[SavedPlan], images: Mapping[Workload, dict[str, str]]
    ) -> None:
        """`images` has what each chosen workload runs, by container."""
        super().__init__(data, plans)
        self.members = [self._add_fields(workload, images[workload]) for workload in images]
        # A field that has not been on the page yet starts with its initial value.
        self.data = data.copy()
        for name, field in self.fields.items():
            if name not in data and (initial := self.get_initial_for_field(field, name)):
                self.data[name] = self.data[self[name].html_initial_name] = initial

    def _add_fields(self, workload: Workload, images: dict[str, str]) -> MemberFields:
        names = {container: f"image-{workload.pk}-{container}" for container in images}
        for container, name in names.items():
            field = self.fields[name] = code_field(f"Image of {container} in {workload.name}")
            field.initial, field.show_hidden_initial = images[container], True
        self.fields[order := f"order-{workload.pk}"] = forms.IntegerField(
            label=f"Order of {workload.name}",
            required=False,
            min_value=0,
            widget=forms.NumberInput({"placeholder": "0"}),
        )
        return MemberFields(workload, {c: self[name] for c, name in names.items()}, self[order])


class ReviewForm(CommentForm):
    decision = forms.ChoiceField(
        label="Decision", choices=[("approve", "approve"), ("reject", "reject")]
    )

    def ticked(self) -> list[str]:
        return list(self.data.getlist("shown")) if self.is_bound else []  # type: ignore[attr-defined]

    def shown(self) -> list[Shown]:
        if not (ticked := self.ticked()):
            raise BadInput("shown", "No release is ticked, so nothing was decided")
        found = [_TICK.fullmatch(each) for each in ticked]
        if not all(found):
            raise BadInput("shown", "The form does not say what it showed. Tick the releases again")
        return [Shown(int(each[1]), int(each[2]), each[3]) for each in found if each]


def tick_of(shown: Shown, key: str) -> str:
    """What a ticked box sends. After a refusal, it stays ticked only if `key` is the same too."""
    return f"{shown.release}:{shown.batch}:{shown.expect}:{key}"
