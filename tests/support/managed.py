"""One of everything that the settings manage, for the route matrices."""

import json
from types import SimpleNamespace

from dashboard.kube import kubeconfig
from dashboard.services.accounts import teams, tokens, users
from dashboard.services.clusters import clusters
from dashboard.services.common.access import CONSOLE

CAST = ("anonymous", "outsider", "viewer", "releaser", "approver", "admin", "operator")
PASSWORD = "a password for tests"


def populate(sandbox):
    """Adds to a cast in team shop. The operator is in no team."""
    users.add_user(CONSOLE, "operator", operator=True)
    for name in CAST[1:]:
        users.add_user(CONSOLE, name, password=PASSWORD)
    config = kubeconfig.from_file(sandbox.kubeconfig)
    environment = clusters.add_cluster(CONSOLE, "eu-prod", config, team="shop", namespaces=["till"])
    teams.add_ci_account(CONSOLE, environment.team, "shop-ci")
    return SimpleNamespace(
        team=environment.team_id,
        environment=environment.pk,
        cluster=environment.cluster_id,
        user=users.add_user(CONSOLE, "colleague", team="shop").pk,
        ci_token=tokens.create(CONSOLE, "shop-ci", "deploy-job").token.pk,
        viewers_token=tokens.create(CONSOLE, "viewer", "viewers-laptop").token.pk,
    )


def inline(sandbox, **user):
    """The sandbox's kubeconfig as text, with more fields for its user."""
    config = kubeconfig.from_file(sandbox.kubeconfig)
    config["users"][0]["user"] |= user
    return json.dumps(config)
