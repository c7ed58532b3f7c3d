"""The routes under /settings/."""

from django.urls import path
from django.views.decorators.http import require_safe

from dashboard.web import sso
from dashboard.web.views import account, clusters, teams, users
from dashboard.web.views.actions import View

_REVOKE = "tokens/<int:token>/revoke/"

_ROUTES: list[tuple[str, View, str]] = [
    ("", require_safe(account.show), "account"),
    ("password/", account.change_password, "password"),
    ("sso/", sso.link, "sso-link"),
    ("tokens/new/", account.add_token, "token-add"),
    (_REVOKE, account.revoke_token, "token-revoke"),
    ("teams/", require_safe(teams.index), "teams"),
    ("teams/new/", teams.add, "team-add"),
    ("teams/<int:pk>/", require_safe(teams.show), "team"),
    ("teams/<int:pk>/delete/", teams.delete, "team-delete"),
    ("teams/<int:pk>/members/", teams.set_member, "member-set"),
    ("teams/<int:pk>/members/new/", teams.add_member, "member-add"),
    ("teams/<int:pk>/members/<int:user>/remove/", teams.remove_member, "member-remove"),
    ("teams/<int:pk>/ci/", teams.add_ci_account, "ci-add"),
    ("teams/<int:pk>/tokens/new/", teams.add_token, "ci-token-add"),
    (f"teams/<int:pk>/{_REVOKE}", teams.revoke_token, "ci-token-revoke"),
    ("teams/<int:pk>/environments/", teams.add_environment, "environment-add"),
    ("users/", require_safe(users.index), "users"),
    ("users/new/", users.add, "user-add"),
    ("users/<int:pk>/", require_safe(users.show), "user"),
    ("users/<int:pk>/change/", users.change, "user-change"),
    (f"users/<int:pk>/{_REVOKE}", users.revoke_token, "user-token-revoke"),
    ("clusters/", require_safe(clusters.index), "clusters"),
    ("clusters/new/", clusters.add, "cluster-add"),
    ("clusters/<int:pk>/", require_safe(clusters.show), "cluster"),
    ("clusters/<int:pk>/check/", clusters.check, "cluster-check"),
    ("clusters/<int:pk>/renew/", clusters.renew, "cluster-renew"),
    ("clusters/<int:pk>/remove/", clusters.remove, "cluster-remove"),
    ("environments/<int:pk>/", require_safe(clusters.environment), "environment"),
    ("environments/<int:pk>/change/", clusters.change_environment, "environment-change"),
    ("environments/<int:pk>/remove/", clusters.remove_environment, "environment-remove"),
]
urlpatterns = [path(f"settings/{route}", view, name=name) for route, view, name in _ROUTES]
