"""Read the configuration file. Each value keeps its position, so that errors can name the line.

Each section has a module of its own, `config_SECTION`, which reads it and applies it.
"""

from dataclasses import dataclass, replace

from dashboard.plans import scalars
from dashboard.plans.field import Field
from dashboard.plans.file_reader import read_documents
from dashboard.plans.parse import parse_field
from dashboard.plans.plan import Plan, PlanError
from dashboard.services.installation import (
    config_accounts,
    config_channels,
    config_environments,
    config_pipelines,
)
from dashboard.services.installation.config_values import named, once

VERSION = 1


@dataclass(frozen=True)
class TeamEntry:
    at: Field
    name: str
    accounts: list[config_accounts.AccountEntry]
    plans: list[tuple[Field, Plan]]
    environments: list[config_environments.EnvironmentEntry]
    pipelines: list[config_pipelines.PipelineEntry]
    channels: list[config_channels.ChannelEntry]


def read(source: bytes) -> list[TeamEntry]:
    """Raises PlanError or a Refusal, either of which names the line."""
    teams: list[TeamEntry] = []
    for root in read_documents(source):
        if root["version"].given and scalars.count(root["version"], 1000) != VERSION:
            root["version"].refuse(f"this Rolloutweb reads files of version {VERSION} only")
        root.only(("version", "teams"))
        teams += map(_team, root["teams"].items("team"))
    if not teams:
        raise PlanError("the file names no team; it needs a list under `teams`")
    once("this team", [(team.at, team.name.lower()) for team in teams])
    return teams


def _team(entry: Field) -> TeamEntry:
    entry.only(("name", "members", "ciAccounts", "plans", "environments", "pipelines", "channels"))
    entry, name = named(entry, "team")
    accounts = config_accounts.read(entry)
    plans = [_saved_plan(entry["plans"][key], key) for key in entry["plans"].mapping()]
    environments = [*map(config_environments.read, entry["environments"].items("environment"))]
    once("this environment", [(each.at, each.name) for each in environments])
    pipelines = config_pipelines.read(entry["pipelines"])
    channels = config_channels.read(entry["channels"])
    return TeamEntry(entry, name, accounts, plans, environments, pipelines, channels)


def _saved_plan(field: Field, name: str) -> tuple[Field, Plan]:
    plan = parse_field(field)
    if plan.name not in ("", name):
        field["name"].refuse(f"the plan is listed as {name!r}; remove its other name")
    return field, replace(plan, name=name)
