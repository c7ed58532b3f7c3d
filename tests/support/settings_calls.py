"""The role that each settings call of the API needs, and what the call answers."""

from tests.support.managed import PASSWORD

NEW = {"name": "new"}
# The least of the cast who may, what they get, what an outsider gets, and the body.
MATRIX = {
    "GET me/": ("viewer", 200, 200, None),
    "POST me/password/": ("viewer", 204, 204, {"current": PASSWORD, "new": "another password"}),
    "GET status/": ("viewer", 200, 200, None),
    "POST plans/preview/": ("viewer", 200, 200, {"text": "batches: [1]", "replicas": 3}),
    "GET teams/": ("viewer", 200, 200, None),
    "POST teams/": ("operator", 201, 403, NEW),
    "GET teams/{team}/": ("viewer", 200, 404, None),
    "DELETE teams/{team}/": ("operator", 409, 404, None),  # it has an environment
    "GET teams/{team}/members/": ("viewer", 200, 404, None),
    "POST teams/{team}/members/": ("admin", 200, 404, {"user": "colleague", "role": "admin"}),
    "DELETE teams/{team}/members/{user}/": ("admin", 204, 404, None),
    "POST teams/{team}/ci-accounts/": ("admin", 201, 404, NEW),
    "GET users/": ("operator", 200, 403, None),
    "POST users/": ("operator", 201, 403, NEW),
    "GET users/{user}/": ("operator", 200, 403, None),
    "PATCH users/{user}/": ("operator", 200, 403, {"active": False}),
    "GET tokens/": ("viewer", 200, 200, None),
    "POST tokens/": ("admin", 201, 403, NEW | {"user": "shop-ci"}),
    "DELETE tokens/{ci_token}/": ("admin", 204, 404, None),
    "GET clusters/": ("operator", 200, 403, None),
    "POST clusters/": ("operator", 201, 403, NEW | {"kubeconfig": ""}),
    "GET clusters/{cluster}/": ("operator", 200, 403, None),
    "PATCH clusters/{cluster}/": ("operator", 200, 403, {"kubeconfig": ""}),
    "DELETE clusters/{cluster}/": ("operator", 204, 403, None),
    "GET clusters/{cluster}/check/": ("operator", 200, 403, None),
    "POST environments/": (
        *("operator", 201, 403),
        NEW | {"team": "shop", "cluster": "eu-prod", "namespaces": ["new"]},
    ),
    "GET environments/{environment}/": ("viewer", 200, 404, None),
    "PATCH environments/{environment}/": ("operator", 200, 403, {"namespaces": ["new"]}),
    "DELETE environments/{environment}/": ("operator", 204, 403, None),
}
