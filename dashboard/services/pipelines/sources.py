"""What is sent to the next stage: a release or a group's members, and who made their changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.utils import timezone

from dashboard.engine import upstream, versions
from dashboard.engine.values import State
from dashboard.engine.versions import Attempt, Fate
from dashboard.models import Group, Release
from dashboard.services.common.access import CONTROLLER, Actor
from dashboard.services.common.errors import BadInput, Conflict
from dashboard.services.groups import summaries
from dashboard.services.pipelines import history
from dashboard.services.pipelines.carrying import Origin

NOT_SUCCEEDED, GONE = "not_succeeded", "gone"


@dataclass(frozen=True)
class Source:
    release: Release
    attempts: Sequence[Attempt]  # of its workload

    def __str__(self) -> str:
        return f"release {self.release.pk} in {self.release.environment}"

    @property
    def origin(self) -> Origin:
        release = self.release
        lineage = [
            *(images for each in self._earlier for images in (each.previous_images, each.images)),
            *(release.previous_images, release.images),
            *(each.images for each in self._later),
        ]
        return Origin(release.environment.name, release.images, release.previous_images, lineage)

    @property
    def replaced_by(self) -> Attempt | None:
        """The success with other images that its workload has moved on to."""
        last = next((a for a in reversed(self._later) if a.fate is Fate.SUCCEEDED), None)
        return last if last and last.images != self.release.images else None

    def brought(self, container: str) -> int | None:
        """The release that gave the container its image. None if it came without a release."""
        image = self.release.images[container]
        if self.release.previous_images.get(container) != image:
            return self.release.pk
        for each in reversed(self._earlier):
            if each.images.get(container) == image != each.previous_images.get(container):
                return each.release
        return None

    @property
    def _earlier(self) -> list[Attempt]:
        began = self.release.created_at
        return [a for a in self.attempts if a.began_at < began and a.fate is Fate.SUCCEEDED]

    @property
    def _later(self) -> list[Attempt]:
        return [each for each in self.attempts if each.began_at > self.release.created_at]


@dataclass(frozen=True)
class Sender(Actor):
    """Starts releases that also count as those of the people who made their images' releases."""

    inherited: tuple[str, ...] = ()
    all_known: bool = True

    @property
    def authors(self) -> list[str]:
        own = [] if self.name == CONTROLLER.name else super().authors
        return sorted({*own, *self.inherited})

    @property
    def is_known_author(self) -> bool:
        return self.all_known and super().is_known_author


def sender(actor: Actor, release_ids: set[int | None]) -> Sender:
    """`release_ids` are those whose changes are sent. None stands for a change without one."""
    found = Release.objects.filter(pk__in=release_ids - {None}).only("authors", "author_known")
    authors = {name for release in found for name in release.authors}
    known = None not in release_ids and all(release.author_known for release in found)
    return Sender(**vars(actor), inherited=tuple(authors), all_known=known)


def has_version(release: Release) -> bool:
    return release.change == Release.Change.TEMPLATE and release.origin != Release.Origin.RESTART


def read(sent: Release | Group) -> list[Source]:
    """Refuses what has no version, or has not succeeded."""
    if isinstance(sent, Group):
        releases, what = summaries.members_of(sent), f"Group {sent}"
        state: str = summaries.summary_of(releases).state
    else:
        releases, what, state = [sent], f"Release {sent.pk}", sent.state
        if sent.group_id:
            text = f"{what} ships together with group {sent.group_id} ({sent.group})"
            raise Conflict("in_group", f"{text}. Send the group")
    if not any(map(has_version, releases)):
        raise BadInput(
            "no_version", f"{what} only scales or restarts, so it has no version to send"
        )
    if state != State.SUCCEEDED:
        raise Conflict(NOT_SUCCEEDED, f"{what} is {state}. Only a success can be sent on")
    return [Source(r, history.attempts_of(r.workload)) for r in releases if has_version(r)]


def require_valid(source: Source, soak: int) -> None:
    """Refuse a version that the next stage would halt at once, or could learn no more about."""
    release = source.release
    if release.workload.gone_at:
        raise Conflict(GONE, f"{release.workload} has been deleted in {release.environment}")
    version = history.version_of(release, source.attempts)
    place = upstream.Place(release.environment.name, source.attempts, soak)
    found = upstream.failure(version, place)
    if not found and versions.attempt_of(version, source.attempts):
        found = upstream.obstacle(version, place, timezone.now(), outside=False)
    if found and found.failed:
        raise Conflict(upstream.FAILED, found.reason.text)
