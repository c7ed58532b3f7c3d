"""Which of a release's images a workload in the next stage gets, and under which names. It is pure.

Tags have no order. So one image counts as newer than another if the earlier stage had it later.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from dashboard.engine.versions import Images, image_name, same_image
from dashboard.services.common.errors import Conflict

DOWNGRADE, OTHER_IMAGE = "downgrade", "other_image"


@dataclass(frozen=True)
class Origin:
    """The release that is sent."""

    environment: str
    images: Images
    previous_images: Images
    lineage: Sequence[Images]  # what its workload has had, oldest first; includes the two above

    def has_changed(self, container: str) -> bool:
        return self.previous_images.get(container) != self.images[container]

    def rank(self, container: str, image: str) -> int | None:
        """When the container first had this image. None if it never did."""
        had = (container in each and same_image(each[container], image) for each in self.lineage)
        return next((index for index, found in enumerate(had) if found), None)


@dataclass(frozen=True)
class Carried:
    images: dict[str, str]  # by the target's container; only those that change
    containers: list[str]  # the origin's containers that they come from
    notes: list[str]
    shares_change: bool  # the target has a container whose image the release changed


def carry(origin: Origin, present: Images, when_released: Images) -> Carried:
    """`present` are the target's images, and `when_released` those it had as the release began."""
    images, containers, notes = {}, [], []
    pairs = _pairs(origin.images, present)
    for ours, theirs in pairs.items():
        new, old = origin.images[ours], present[theirs]
        if same_image(new, old):
            continue
        new_rank, old_rank = origin.rank(ours, new) or 0, origin.rank(ours, old)
        behind = old_rank is not None and old_rank < new_rank
        if not (behind or origin.has_changed(ours)):
            notes.append(f"Container {theirs} keeps {old}: the release did not change it to {new}")
            continue
        image = _for_target(origin, ours, old)
        if old_rank is not None and not behind:
            why = f"It has {old}, which came after {new} in {origin.environment}"
            raise Conflict(DOWNGRADE, f"{why}. To go back, start a release there")
        if old_rank is None and when_released.get(theirs) != old:
            why = f"It got {old} after this release began, and {origin.environment} never had that"
            raise Conflict(DOWNGRADE, f"{why}. It may be a hotfix. To replace it, start a release")
        images[theirs] = image
        containers.append(ours)
        if image != new:
            takes = f"takes only {new.removeprefix(_repository(new)) or ':latest'}"
            notes.append(
                f"Container {theirs} keeps its repository, and {takes}. It must exist there"
            )
    notes += [
        f"It has no container {name}, so {image} is not sent"
        for name, image in origin.images.items()
        if name not in pairs
    ]
    notes += [
        f"Container {name} is not in {origin.environment}, and keeps {image}"
        for name, image in present.items()
        if name not in pairs.values()
    ]
    return Carried(images, containers, notes, any(map(origin.has_changed, pairs)))


def _pairs(ours: Images, theirs: Images) -> dict[str, str]:
    """Pair containers by name, or else by their image's name: a chart may name them differently."""
    pairs = {name: name for name in ours if name in theirs}

    def unpaired(images: Images, like: str) -> list[str]:
        alike = (name for name in images if image_name(images[name]) == image_name(like))
        return [name for name in alike if not (name in ours and name in theirs)]

    for name, image in ours.items():
        if unpaired(ours, image) == [name] and len(found := unpaired(theirs, image)) == 1:
            pairs[name] = found[0]
    return pairs


def _for_target(origin: Origin, container: str, old: str) -> str:
    new = origin.images[container]
    if image_name(new) == image_name(old):
        return _repository(old) + new.removeprefix(_repository(new))
    had = (_repository(each[container]) for each in origin.lineage if container in each)
    if _repository(old) in had:  # both used one repository, until the image was renamed
        return new
    raise Conflict(
        OTHER_IMAGE,
        f"It has {old} where {origin.environment} has {new}, and those are different images. "
        "Start a release there",
    )


def _repository(image: str) -> str:
    folder, slash, _ = image.partition("@")[0].rpartition("/")
    return folder + slash + image_name(image)
