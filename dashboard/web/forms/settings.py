"""The forms for signing in and for the settings pages.

A stored secret is never shown. A refusal gives back what was typed, except a current password.
"""

from collections.abc import Iterable
from typing import Any

from django import forms

from dashboard.kube.kubeconfig import MAX_BYTES
from dashboard.models import Cluster, Role, Team
from dashboard.services.accounts import members, tokens
from dashboard.services.common.errors import BadInput

_FLATTEN = "The output of: kubectl config view --minify --flatten"
_PLAIN = {"spellcheck": "false", "autocapitalize": "off", "autocomplete": "off"}


def _name(label: str, *, required: bool = True, **attrs: Any) -> forms.CharField:
    widget = forms.TextInput(_PLAIN | attrs)
    return forms.CharField(label=label, required=required, max_length=150, widget=widget)


def _password(label: str, purpose: str, *, required: bool = True) -> forms.CharField:
    widget = forms.PasswordInput(
        {"autocomplete": f"{purpose}-password"}, render_value=purpose == "new"
    )
    return forms.CharField(label=label, required=required, strip=False, widget=widget)


def _role(roles: Iterable[Role], initial: Role) -> forms.TypedChoiceField:
    choices = [(role.value, role.value) for role in roles]
    return forms.TypedChoiceField(label="Role", choices=choices, coerce=Role, initial=initial)


class Names(forms.CharField):
    def __init__(self, *, required: bool = True) -> None:
        widget = forms.TextInput(_PLAIN | {"class": "code"})
        super().__init__(label="Namespaces", required=required, widget=widget)

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


class SignInForm(forms.Form):
    username = _name("User name", autofocus=True, autocomplete="username")
    password = _password("Password", "current")


class PasswordForm(forms.Form):
    current = _password("Current password", "current")
    new = _password("New password", "new")
    again = _password("New password again", "new")

    def clean_again(self) -> None:
        if self.data.get("again") != self.data.get("new"):
            raise forms.ValidationError("The two new passwords differ.")


class TokenForm(forms.Form):
    name = _name("Token name", placeholder="laptop")
    role = forms.TypedChoiceField(
        label="Limit to",
        required=False,
        choices=[("", "No limit"), *((role, role) for role in Role.values)],
        coerce=Role,
        empty_value=None,
    )
    days = forms.IntegerField(
        label="Days until it expires",
        min_value=1,
        max_value=tokens.MAX_DAYS,
        initial=tokens.DEFAULT_DAYS,
    )


class CiTokenForm(TokenForm):
    account = _name("CI account")
    name = _name("Token name", placeholder="deploy job")


class TeamForm(forms.Form):
    name = _name("Team name")


class MemberForm(forms.Form):
    user = _name("User name")
    role = _role(Role, Role.VIEWER)


class CiAccountForm(forms.Form):
    name = _name("Account name", placeholder="shop-ci")
    role = _role(members.CI_ROLES, Role.RELEASER)


class UserForm(forms.Form):
    name = _name("User name")
    password = _password("Password", "new", required=False)
    operator = forms.BooleanField(label="Operator", required=False)


class UserChangeForm(forms.Form):
    password = _password("New password", "new", required=False)
    operator = forms.NullBooleanField(label="Operator")
    active = forms.NullBooleanField(label="Active")
    force = forms.BooleanField(label="Even as the last admin", required=False)
    keep_tokens = forms.BooleanField(label="Keep their CI tokens", required=False)


class KubeconfigForm(forms.Form):
    kubeconfig = forms.CharField(
        label="Kubeconfig",
        required=False,
        strip=False,
        widget=forms.Textarea(_PLAIN | {"rows": 6, "class": "code", "placeholder": _FLATTEN}),
    )
    file = forms.FileField(label="Or upload it", required=False)
    context = forms.CharField(label="Context", required=False, widget=forms.TextInput(_PLAIN))

    def text(self) -> str | bytes:
        pasted, upload = self.cleaned_data["kubeconfig"], self.cleaned_data["file"]
        if bool(pasted.strip()) == bool(upload):
            raise BadInput("kubeconfig", "Either paste a kubeconfig or upload one")
        return bytes(upload.read(MAX_BYTES + 1)) if upload else str(pasted)


class ClusterForm(KubeconfigForm):
    name = _name("Cluster name", placeholder="prod")
    team = forms.ModelChoiceField(
        Team.objects, label="Team", required=False, to_field_name="name", empty_label="None yet"
    )
    namespaces = Names(required=False)


class NamespacesForm(forms.Form):
    namespaces = Names()


class EnvironmentForm(NamespacesForm):
    name = _name("Environment name", placeholder="staging")
    cluster = forms.ModelChoiceField(
        Cluster.objects, label="Cluster", to_field_name="name", empty_label=None
    )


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
