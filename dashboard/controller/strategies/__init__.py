"""The ways of releasing a change. A new strategy is one module and one entry here."""

from dashboard.controller.strategies import rolling, scale
from dashboard.controller.strategies.base import Strategy
from dashboard.models import Release

_STRATEGIES: dict[str, Strategy] = {Release.Change.TEMPLATE: rolling, Release.Change.SCALE: scale}


def strategy_of(release: Release) -> Strategy:
    return _STRATEGIES[release.change]
