"""A bundle: the one row that the releases of a group, or of a commit, share on the home page."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlencode

from django.db.models import Q
from django.template.loader import render_to_string
from django.urls import reverse

from dashboard.engine.values import State
from dashboard.models import Release
from dashboard.services.groups import summaries
from dashboard.templatetags.words import ago, counted, has_fault, label, some_of

MAX_LISTED = 20  # the others are on the page that the row leads to
# A commit's row shows the first of these that one of its releases has.
_BY_URGENCY = (
    *(State.HALTED, State.PAUSED, State.ROLLING_BACK, State.AWAITING_APPROVAL),
    *(State.PROGRESSING, State.WAITING, State.PENDING),
    *(State.ROLLED_BACK, State.ABANDONED, State.SUCCEEDED, State.SUPERSEDED),
)
_COLUMNS = (
    *("state", "reason", "reason_code", "halt_code", "problem_code"),
    *("next_batch", "opened", "order", "left_group", "started_by", "author"),
    *("created_at", "ended_at", "group__name", "environment__name"),
    *("workload__kind", "workload__namespace", "workload__name"),
)


@dataclass(frozen=True)
class Entry:
    """What a row will show, before its releases are loaded."""

    ids: tuple[int, ...]  # newest first; a group's row gets all its members, whatever is here
    group: int | None
    commit: str
    to_review: int = 0  # the commit's open releases, if those in `ids` wait for the reader

    @property
    def newest(self) -> int:
        return self.ids[0]

    @property
    def single(self) -> bool:
        return self.group is None and len(self.ids) == 1


@dataclass(frozen=True)
class Part:
    id: int
    name: str
    environment: str
    state: str
    reason: str
    troubled: bool


@dataclass(frozen=True)
class Bundle:
    key: str
    kind: str
    name: str
    url: str
    where: str
    workloads: str
    state: str
    reason: str
    troubled: bool
    who: str
    when: str
    count: int
    parts: tuple[Part, ...]

    def markup(self) -> str:
        """Cached for the same reason as a release's row: see `templatetags.rows`."""
        return _markup(self)


def bundles_of(entries: list[Entry]) -> dict[int, Bundle]:
    """By `Entry.newest`, in one query."""
    ids = [pk for entry in entries if not entry.group for pk in entry.ids]
    groups = [entry.group for entry in entries if entry.group]
    found = Release.objects.filter(Q(pk__in=ids) | Q(group__in=groups, left_group=False))
    found = found.select_related("group", "environment", "workload").only(*_COLUMNS)
    by_id, members = {}, defaultdict(list)
    for release in found.order_by("order", "pk"):
        by_id[release.pk] = release
        if not release.left_group:
            members[release.group_id].append(release)
    return {
        entry.newest: _of_group(members[entry.group])
        if entry.group
        else _of_commit(entry, [by_id[pk] for pk in entry.ids])
        for entry in entries
    }


def _of_group(members: list[Release]) -> Bundle:
    group, summary = members[0].group, summaries.summary_of(members)
    assert group
    url = reverse("group", args=[group.pk])
    return _bundle(members, f"{group.pk}", "Group", group.name, url, summary.state, summary.reason)


def _of_commit(entry: Entry, releases: list[Release]) -> Bundle:
    releases = sorted(releases, key=lambda each: (_BY_URGENCY.index(State(each.state)), each.pk))
    states = Counter(release.state for release in releases)
    reason = ", ".join(f"{count} {label(state).lower()}" for state, count in states.items())
    if (others := entry.to_review - len(releases)) > 0:
        reason += f". {others} more of this commit {'is' if others == 1 else 'are'} open"
    page = reverse("review-releases" if entry.to_review else "home")
    url = f"{page}?{urlencode({'commit': entry.commit})}"
    name, state = entry.commit[:12], releases[0].state
    return _bundle(releases, entry.commit, "Commit", name, url, state, reason)


def _bundle(
    releases: list[Release], key: str, kind: str, name: str, url: str, state: str, reason: str
) -> Bundle:
    parts = sorted(map(_part, releases), key=lambda part: not part.troubled)
    ends = [release.ended_at for release in releases if release.ended_at]
    at = max(ends) if len(ends) == len(releases) else min(each.created_at for each in releases)
    people = [release.started_by or release.author for release in releases]
    return Bundle(
        key=key,
        kind=kind,
        name=name,
        url=url,
        where=f"{counted(len(parts), 'release')} in {some_of(p.environment for p in parts)}",
        workloads=some_of(part.name for part in parts),
        state=state,
        reason=reason,
        troubled=parts[0].troubled,
        who=some_of(filter(None, people), 1) or "outside change",
        when=ago(at),
        count=len(parts),
        parts=tuple(parts[:MAX_LISTED]),
    )


def _part(release: Release) -> Part:
    name, environment = release.workload.name, release.environment.name
    troubled = release.open and has_fault(release)
    return Part(release.pk, name, environment, release.state, release.reason, troubled)


@lru_cache(maxsize=256)
def _markup(bundle: Bundle) -> str:
    return render_to_string("releases/bundle.html", {"row": bundle})
