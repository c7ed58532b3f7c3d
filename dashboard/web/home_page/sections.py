"""The sections of the home page, which sort releases by what they need from the reader.

The members of a group share a row, in the section of the member that is most urgent. Other
releases of one commit do not wait for each other, so they share a row in each section.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from django.db.models import Case, Exists, F, OuterRef, Q, QuerySet, Value, When

from dashboard.engine.values import ENDED, State
from dashboard.models import Release
from dashboard.services.common import access, commits
from dashboard.services.releases import overview
from dashboard.templatetags.rows import for_rows
from dashboard.web.home_page.bundles import Bundle, Entry, bundles_of
from dashboard.web.home_page.viewer import HomeViewer

TITLES = {
    "waiting": "Waiting for you",
    "attention": "Needs attention",
    "moving": "In progress",
    "ended": "Recently ended",
}
_OPEN = ("waiting", "attention", "moving")  # the most urgent first
_ALONE = Q(group=None) | Q(left_group=True)
_CURRENT_GROUP = Case(When(left_group=False, then=F("group")))


@dataclass(frozen=True)
class Filters:
    search: str = ""
    cluster: str = ""
    team: str = ""
    commit: str = ""  # its releases then get a row each


@dataclass(frozen=True)
class Section:
    name: str
    count: int | None  # of rows; those of ended releases are not counted
    rows: list[Release | Bundle]
    next: int | None  # the `before` of the page after this one


def sections_of(
    viewer: HomeViewer, filters: Filters, names: Sequence[str], size: int, before: int | None = None
) -> list[Section]:
    """Rows are in the order of their newest releases. More releases do not cost more queries."""
    releases, by_commit = _matching(viewer, filters), not filters.commit
    entries = _open_entries(viewer, releases, by_commit=by_commit)
    counts = {name: len(found) for name, found in entries.items()}
    if "ended" in names:
        entries["ended"] = _ended_entries(releases, size + 1, before, by_commit=by_commit)
    pages = {
        name: [entry for entry in entries[name] if not before or entry.newest < before]
        for name in names
    }
    rows = _rows([entry for page in pages.values() for entry in page[:size]])
    return [
        Section(
            name,
            counts.get(name),
            [rows[entry.newest] for entry in page[:size]],
            page[size - 1].newest if len(page) > size else None,
        )
        for name, page in pages.items()
    ]


def _matching(viewer: HomeViewer, filters: Filters) -> QuerySet[Release]:
    """A group matches as a whole, if one of its members does."""
    releases, wanted = access.releases_in(viewer.teams), overview.matching(filters.search)
    if filters.cluster:
        wanted &= Q(environment__cluster__name=filters.cluster)
    if filters.team:
        wanted &= Q(team__name=filters.team)
    if filters.commit:
        wanted &= commits.releases_named(filters.commit)
    if not wanted:
        return releases
    member = Release.objects.filter(wanted, group=OuterRef("group"), left_group=False)
    return releases.filter(wanted | (~_ALONE & Exists(member)))


def _open_entries(
    viewer: HomeViewer, releases: QuerySet[Release], *, by_commit: bool
) -> dict[str, list[Entry]]:
    at_gate = Q(state=State.AWAITING_APPROVAL, team__in=viewer.approves_in)
    urgency = Case(
        When(at_gate & ~Q(pk__in=viewer.not_waiting), then=Value(0)),
        When(overview.needs_attention(), then=Value(1)),
        default=Value(2),
    )
    found = releases.filter(ended_at=None).order_by()
    rows = sorted(found.values_list("pk", _CURRENT_GROUP, "commit", urgency), reverse=True)
    of_group: dict[int, int] = {}
    for _, group, _, level in rows:
        of_group[group] = min(level, of_group.get(group, level))
    of_commit = Counter(commit for _, _, commit, _ in rows)
    placed = defaultdict(list)
    for pk, group, commit, level in rows:
        placed[_OPEN[of_group[group] if group else level]].append((pk, group, commit * by_commit))
    entries = {name: _gathered(placed[name]) for name in _OPEN}
    entries["waiting"] = [
        replace(entry, to_review=of_commit[entry.commit]) if entry.commit else entry
        for entry in entries["waiting"]
    ]
    return entries


def _ended_entries(
    releases: QuerySet[Release], limit: int, before: int | None, *, by_commit: bool
) -> list[Entry]:
    """A row belongs to the page that has its newest release, and is whole there."""
    # A group with an open member is in another section, with the members that have ended.
    unfinished = Release.objects.filter(group=OuterRef("group"), left_group=False, ended_at=None)
    # By state, whose index is in the order of ids, so that the query stops at its limit.
    ended = releases.filter(state__in=sorted(ENDED))
    newer = ended.filter(pk__gt=OuterRef("pk"))
    leads_group = ~Exists(newer.filter(group=OuterRef("group"), left_group=False))
    from_here = Q(pk__lt=before) if before else Q()
    first = Q(~Exists(newer.filter(from_here, _ALONE, commit=OuterRef("commit"))))
    if before:  # the earlier pages are read once, not once for each release
        first &= ~Q(commit__in=ended.filter(_ALONE, pk__gte=before).values("commit"))
    leads_commit = Q(commit="") | first
    heads = ended.filter(
        from_here,
        (_ALONE & (leads_commit if by_commit else Q()))
        | (~_ALONE & leads_group & ~Exists(unfinished)),
    )
    columns = ("pk", _CURRENT_GROUP, "commit" if by_commit else Value(""))
    rows = set(heads.values_list(*columns)[:limit])
    if commits := {commit for _, group, commit in rows if commit and not group}:
        rows |= set(ended.filter(_ALONE, commit__in=commits).order_by().values_list(*columns))
    return _gathered(sorted(rows, reverse=True))


def _gathered(rows: Iterable[tuple[int, int | None, str]]) -> list[Entry]:
    """`rows` has each release's id, group and commit, newest first."""
    ids = defaultdict(list)
    for pk, group, commit in rows:
        ids[(group, "", 0) if group else (None, commit, 0 if commit else pk)].append(pk)
    return [Entry(tuple(found), group, commit) for (group, commit, _), found in ids.items()]


def _rows(entries: list[Entry]) -> dict[int, Release | Bundle]:
    """By the id of each row's newest release."""
    single = Release.objects.filter(pk__in=[entry.newest for entry in entries if entry.single])
    bundles = bundles_of([entry for entry in entries if not entry.single])
    return {**{release.pk: release for release in for_rows(single)}, **bundles}
