"""What each settings page answers to each role."""

from tests.support.managed import CAST, PASSWORD


def from_(least, status, outsider=404):
    """The answers to the cast after the anonymous, when it takes at least this member of it."""
    return [outsider, *(status if CAST.index(p) >= CAST.index(least) else 403 for p in CAST[2:])]


OPERATOR_SEES, OPERATOR_ACTS = from_("operator", 200, 403), from_("operator", 302, 403)
NEW_PASSWORD = {"current": PASSWORD, "new": "another password", "again": "another password"}
TOKEN = {"name": "new", "days": 30}
# Route: its arguments, what is posted or None for a page, and the answers.
MATRIX = {
    "account": ((), None, [200] * 6),
    "password": ((), NEW_PASSWORD, [302] * 6),
    "sso-link": ((), {"password": PASSWORD}, [404] * 6),  # SSO is off here
    "token-add": ((), TOKEN, [200] * 6),
    "token-revoke": (("viewers_token",), {}, [404, 302, 404, 404, 404, 302]),
    "teams": ((), None, [200] * 6),
    "team-add": ((), {"name": "new"}, OPERATOR_ACTS),
    "team": (("team",), None, from_("viewer", 200)),
    "team-delete": (("team",), {}, from_("operator", 409)),  # it has an environment
    "member-set": (("team",), {"user": "colleague", "role": "admin"}, from_("admin", 302)),
    "member-add": (("team",), {"user": "outsider", "role": "viewer"}, from_("admin", 302)),
    "member-remove": (("team", "user"), {}, from_("admin", 302)),
    "ci-add": (("team",), {"name": "new", "role": "releaser"}, from_("admin", 302)),
    "ci-token-add": (("team",), TOKEN | {"account": "shop-ci"}, from_("admin", 200)),
    "ci-token-revoke": (("team", "ci_token"), {}, [404, 404, 404, 404, 302, 302]),
    "environment-add": (
        ("team",),
        {"name": "new", "cluster": "eu-prod", "namespaces": "new"},
        from_("operator", 302),
    ),
    "users": ((), None, OPERATOR_SEES),
    "user-add": ((), {"name": "new"}, OPERATOR_ACTS),
    "user": (("user",), None, OPERATOR_SEES),
    "user-change": (("user",), {"operator": "true"}, OPERATOR_ACTS),
    "user-token-revoke": (("user", "ci_token"), {}, [403, 403, 403, 403, 302, 302]),
    "clusters": ((), None, OPERATOR_SEES),
    "cluster-add": ((), {"name": "new"}, OPERATOR_ACTS),
    "cluster": (("cluster",), None, OPERATOR_SEES),
    "cluster-check": (("cluster",), None, OPERATOR_SEES),
    "cluster-renew": (("cluster",), {}, OPERATOR_ACTS),
    "cluster-remove": (("cluster",), {}, OPERATOR_ACTS),
    "environment": (("environment",), None, OPERATOR_SEES),
    "environment-change": (("environment",), {"namespaces": "new"}, OPERATOR_ACTS),
    "environment-remove": (("environment",), {}, OPERATOR_ACTS),
}
