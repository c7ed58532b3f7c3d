"""The `Check` of a plan: what it measures, and when. `check_format` reads and writes it."""

from dataclasses import dataclass
from enum import StrEnum

from dashboard.plans import promql


class CheckKind(StrEnum):
    PROMETHEUS = "prometheus"
    RESTARTS = "restarts"
    HOOK = "hook"


class When(StrEnum):
    BEFORE_RELEASE = "beforeRelease"
    BEFORE_BATCH = "beforeBatch"
    AFTER_BATCH = "afterBatch"
    AFTER_RELEASE = "afterRelease"


@dataclass(frozen=True)
class Check:
    name: str
    kind: CheckKind
    when: When = When.AFTER_BATCH
    endpoint: str = ""  # by name: its address and credentials are the environment's
    query: str = ""
    minimum: float | None = None
    maximum: float | None = None  # of the query's value, or of one pod's restarts
    delay: int = 0  # seconds until the first measurement, or until a restart limit can pass
    interval: int = 30
    count: int = 1  # good measurements that it takes to pass
    failure_limit: int = 0  # bad ones that it tolerates, among the recent ones
    timeout: int = 15

    @property
    def reads_pods(self) -> bool:
        named = set(promql.variables(self.query)) & set(promql.POD_VARIABLES)
        return self.kind is CheckKind.RESTARTS or bool(named)

    @property
    def acts(self) -> bool:
        """Whether it is a hook that may have side effects. Such a hook runs last in its gate."""
        return self.kind is CheckKind.HOOK and self.when is not When.AFTER_BATCH
