"""The forms that edit a pipeline, and that send a version to the next stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from django import forms
from django.http import QueryDict

from dashboard.plans.documents import Imported
from dashboard.plans.scalars import format_duration
from dashboard.services.pipelines import definitions
from dashboard.services.pipelines.definitions import MAX_STAGES, StageSpec
from dashboard.web.forms.common import CommentForm
from dashboard.web.forms.plans import PlanChoiceForm

SPARE_ROWS = 3


@dataclass(frozen=True)
class StageRow:
    """One stage, as typed."""

    environments: Sequence[str] = ()
    soak: str = ""
    auto_forward: bool = False


class PipelineForm(CommentForm):
    name = forms.CharField(label="Name", max_length=63)

    def __init__(self, data: QueryDict | None, name: str, stages: Sequence[StageSpec]) -> None:
        super().__init__(data, initial={"name": name})
        if data is None:
            self.rows = [_row_of(stage) for stage in stages]
        else:
            # Clearing a row removes its stage. The page is shown again without it, so the numbers
            # in a refusal match.
            typed = (_row_in(data, number) for number in range(1, MAX_STAGES + 1))
            self.rows = [row for row in typed if row != StageRow()]

    def shown_rows(self, environments: int) -> list[StageRow]:
        """With empty rows for more stages. Each stage needs an environment of its own."""
        spare = min(SPARE_ROWS, min(max(environments, 2), MAX_STAGES) - len(self.rows))
        return self.rows + [StageRow()] * spare

    def stages(self) -> list[StageSpec]:
        return [
            StageSpec(tuple(row.environments), definitions.read_soak(row.soak, n), row.auto_forward)
            for n, row in enumerate(self.rows, 1)
        ]


class ForwardForm(PlanChoiceForm):
    source = forms.ChoiceField(
        label="Plan", choices=[(name, name) for name in ("own", "saved", "short", "pasted")]
    )

    def chosen(self) -> Imported | None:
        """None if each workload is to get its own plan."""
        return None if self.cleaned_data["source"] == "own" else self.plan()


def _row_of(stage: StageSpec) -> StageRow:
    soak = format_duration(stage.soak) if stage.soak else ""
    return StageRow(stage.environments, soak, stage.auto_forward)


def _row_in(data: QueryDict, number: int) -> StageRow:
    environments = tuple(data.getlist(f"environments-{number}"))
    return StageRow(environments, data.get(f"soak-{number}", "").strip(), f"auto-{number}" in data)
