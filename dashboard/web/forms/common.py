"""The fields and forms that several subjects use."""

from django import forms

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


class ReasonForm(forms.Form):
    reason = forms.CharField(
        label="Reason", max_length=2000, widget=forms.Textarea({"rows": 2, "data-draft": True})
    )
