"""The forms for policies and freezes."""

from dataclasses import asdict
from zoneinfo import available_timezones

from django import forms

from dashboard.engine.policy import Policy
from dashboard.models import Environment
from dashboard.web.forms.common import CommentForm, ReasonForm


class PolicyForm(CommentForm):
    approvers = forms.IntegerField(
        label="People who must approve",
        min_value=0,
        help_text="For the first batch, and for each batch where the plan asks for approval. "
        "With 0, the plan decides.",
    )
    every_batch = forms.BooleanField(label="Every batch needs approval", required=False)
    no_self_approval = forms.BooleanField(
        label="Nobody approves their own release",
        required=False,
        help_text="If the author is unknown, two people must approve.",
    )
    require_comment = forms.BooleanField(label="An approval needs a comment", required=False)
    require_ticket = forms.BooleanField(label="An approval needs a ticket link", required=False)
    approval_expiry = forms.CharField(
        label="Approvals expire after",
        required=False,
        help_text="Such as 4h. An approval expires if its gate has not opened by then. "
        "Leave empty for no expiry.",
    )
    field_order = [*asdict(Policy()), "comment"]


class FreezeForm(ReasonForm):
    environment = forms.ModelChoiceField[Environment](
        None, label="Environment", required=False, empty_label="All environments"
    )
    weekly = forms.BooleanField(label="Every week", required=False)
    start = forms.CharField(
        label="From", help_text="Such as 2030-12-24 16:00, or Fri 16:00 for a weekly freeze."
    )
    end = forms.CharField(label="Until")
    zone = forms.ChoiceField(
        label="Time zone",
        initial="UTC",
        choices=lambda: [(z, z) for z in sorted(available_timezones())],
    )
    field_order = ["environment", "weekly", "start", "end", "zone", "reason"]
