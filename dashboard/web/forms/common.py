"""The fields and forms that several subjects use."""

from collections.abc import Sequence

from django import forms

from dashboard.engine.policy import Policy

CODE_INPUT = {
    "class": "code",
    "spellcheck": "false",
    "autocapitalize": "off",
    "autocomplete": "off",
}


def code_field(label: str, *, required: bool = False, **attrs: str) -> forms.CharField:
    return forms.CharField(
        label=label, required=required, widget=forms.TextInput(CODE_INPUT | attrs)
    )


class CommentForm(forms.Form):
    comment = forms.CharField(
        label="Comment",
        required=False,
        max_length=2000,
        widget=forms.Textarea(
            {"rows": 2, "placeholder": "Optional. Saved with your decision", "data-draft": True}
        ),
    )

    def ask_for(self, policies: Sequence[Policy]) -> None:
        """Say in the empty field what these policies need in an approval's comment."""
        ticket = any(policy.require_ticket for policy in policies)
        if ticket or any(policy.require_comment for policy in policies):
            needed = "the ticket's link" if ticket else "a comment"
            self.fields["comment"].widget.attrs["placeholder"] = f"An approval needs {needed}"


class ReasonForm(forms.Form):
    reason = forms.CharField(
        label="Reason", max_length=2000, widget=forms.Textarea({"rows": 2, "data-draft": True})
    )
