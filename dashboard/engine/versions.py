"""Recognize a version in another environment's history. All of it is pure.

Two releases are of the same version if they name the same commit. Otherwise their images decide.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum

Images = Mapping[str, str]  # by container

# Without a commit, nothing identifies a change of configuration. One that another environment
# tried this shortly before is taken to be the same.
SAME_CHANGE_WITHIN = timedelta(hours=24)


@dataclass(frozen=True)
class Version:
    """What a release brings."""

    images: Images
    previous_images: Images
    commit: str = ""
    changes_config: bool = False  # its template differs in more than the images
    arrived_at: datetime | None = None
    opened_at: datetime | None = None  # when its first batch opened

    @property
    def new_images(self) -> Images:
        return {
            c: image for c, image in self.images.items() if self.previous_images.get(c) != image
        }


class Fate(StrEnum):
    UNDER_WAY = "under_way"
    HALTED = "halted"
    SUCCEEDED = "succeeded"
    ROLLED_BACK = "rolled_back"  # or rolling back
    REPLACED = "replaced"  # it never reached every pod, and now it cannot


@dataclass(frozen=True)
class Attempt:
    """One pod template's try on one workload: a release, or a rollout by Kubernetes itself."""

    images: Images
    previous_images: Images
    digest: str
    began_at: datetime
    fate: Fate
    ended_at: datetime | None = None
    commit: str = ""
    release: int | None = None
    reason: str = ""  # the release's
    had_pods: bool = True
    # How its images were last seen to fare on this workload, after they had rolled out.
    unready: bool = False  # fewer than half of the pods were ready
    idle_since: datetime | None = None  # the workload was scaled to zero, or deleted

    @property
    def open(self) -> bool:
        return self.fate in (Fate.UNDER_WAY, Fate.HALTED)


def image_name(image: str) -> str:
    """The last part of the path. Registries put their own projects and folders before it."""
    return _parts(image)[0]


def same_image(one: str, other: str) -> bool:
    (name, tag, digest), (other_name, other_tag, other_digest) = _parts(one), _parts(other)
    if digest and other_digest:
        return (name, digest) == (other_name, other_digest)
    return (name, tag) == (other_name, other_tag)


def same_images(one: Images, other: Images) -> bool:
    return one.keys() == other.keys() and all(same_image(one[c], other[c]) for c in one)


def has(images: Images, version: Version) -> bool:
    """Whether these images include every image that the version brings.

    If it brings none, they must agree on the containers that both sides have.
    """
    if version.new_images:
        return all(_agrees(images, *each) for each in version.new_images.items())
    answers = {_agrees(images, *each) for each in version.images.items()}
    return True in answers and False not in answers


def attempt_of(version: Version, attempts: Sequence[Attempt]) -> Attempt | None:
    """The latest try of this version, among a workload's attempts from oldest to newest."""
    if named := attempt_by_commit(version, attempts):
        return named
    going_back = [*reverts(attempts), *_returns_to_stable(attempts)]
    found = [
        each
        for each in attempts
        if _brings(each, version) or (each not in going_back and _may_be_config_of(each, version))
    ]
    return found[-1] if found else None


def attempt_by_commit(version: Version, attempts: Sequence[Attempt]) -> Attempt | None:
    if not (
        named := [each for each in attempts if version.commit and each.commit == version.commit]
    ):
        return None
    # Each environment may have its own build. But one commit can also move each environment on by
    # one version, and then the images that it brings here have been tried under another commit.
    if not has(named[-1].images, version) and any(_brings(each, version) for each in attempts):
        return None
    # A person's second try of the same template names no commit.
    return [each for each in attempts if each.digest == named[-1].digest][-1]


def revert_of(attempt: Attempt, attempts: Sequence[Attempt]) -> Attempt | None:
    """A later attempt that goes back to what ran before this one, and has not failed."""
    first = next(index for index, each in enumerate(attempts) if each.digest == attempt.digest)
    older = [each for each in attempts[:first] if each.fate is Fate.SUCCEEDED]
    older_images = [attempts[first].previous_images, *(each.images for each in older)]
    for later in attempts[attempts.index(attempt) + 1 :]:
        went_back = any(later.digest == each.digest for each in older) or (
            not same_images(later.images, attempt.images)
            and any(same_images(later.images, images) for images in older_images)
        )
        if went_back and (later.open or later.fate is Fate.SUCCEEDED):
            return later
    return None


def reverts(attempts: Sequence[Attempt]) -> list[Attempt]:
    """The attempts that undo the success before them. Undoing a revert is not one."""
    found: list[Attempt] = []
    succeeded: list[Attempt] = []
    for each in attempts:
        if succeeded and succeeded[-1] not in found and _undoes(each, succeeded):
            found.append(each)
        if each.fate is Fate.SUCCEEDED:
            succeeded.append(each)
    return found


def _undoes(attempt: Attempt, succeeded: Sequence[Attempt]) -> bool:
    last = succeeded[-1]
    if any(attempt.digest == each.digest != last.digest for each in succeeded[-2:-1]):
        return True
    return attempt.images == last.previous_images != last.images


def _returns_to_stable(attempts: Sequence[Attempt]) -> Iterator[Attempt]:
    """The attempts that undo a rollout which had not finished."""
    stable = ""
    for each in attempts:
        if each.digest == stable:
            yield each
        stable = each.digest if each.fate is Fate.SUCCEEDED else stable


def _brings(attempt: Attempt, version: Version) -> bool:
    is_new = bool(version.new_images) and not has(attempt.previous_images, version)
    return is_new and has(attempt.images, version)


def _may_be_config_of(attempt: Attempt, version: Version) -> bool:
    if not version.changes_config or (version.commit and attempt.commit):
        return False
    if not has(attempt.images, version) or (
        version.opened_at and attempt.began_at > version.opened_at
    ):
        return False
    ended_at, arrived_at = attempt.ended_at, version.arrived_at
    return not (ended_at and arrived_at) or arrived_at - ended_at < SAME_CHANGE_WITHIN


def _agrees(images: Images, container: str, image: str) -> bool | None:
    """None if they have neither that container nor an image of that name."""
    if container in images:
        return same_image(images[container], image)
    named = [each for each in images.values() if image_name(each) == image_name(image)]
    return any(same_image(each, image) for each in named) if named else None


def _parts(image: str) -> tuple[str, str, str]:
    """The name, the tag and the digest."""
    tagged, _, digest = image.partition("@")
    name, _, tag = tagged.rpartition("/")[2].partition(":")
    return name, tag or ("" if digest else "latest"), digest
