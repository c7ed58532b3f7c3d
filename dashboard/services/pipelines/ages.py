"""Which of two versions of an app is older, judged by the order in which its workloads got them.

Tags are never parsed: a commit hash has no order, and `1.9.1` may be built after `2.0.0`.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import product

from django.db.models import Window
from django.db.models.functions import RowNumber

from dashboard.engine.versions import Images, same_image
from dashboard.models import TemplateChange
from dashboard.services.pipelines.history import DEPTH

History = Sequence[str]  # one workload's images, oldest first


def histories(uids: Collection[str], environments: Collection[int]) -> dict[str, History]:
    """By workload UID, in one query. It reads only what was recorded in these environments."""
    age = Window(RowNumber(), partition_by="workload_uid", order_by=["-generation", "-id"])
    rows = TemplateChange.objects.filter(workload_uid__in=uids, environment__in=environments)
    latest = rows.annotate(age=age).filter(age__lte=DEPTH).order_by("generation", "id")
    found: dict[str, list[str]] = defaultdict(list)
    for uid, before, after in latest.values_list("workload_uid", "previous_images", "images"):
        found[uid] += [*before.values(), *after.values()]
    # Only the first time counts, so going back to a version does not make it new.
    return {uid: list(dict.fromkeys(images)) for uid, images in found.items()}


def same(one: Images, other: Images) -> bool:
    """A container that only one side has, such as a sidecar, makes no difference."""
    return not _differences(one, other)


def is_older(one: Images, other: Images, known: Iterable[History]) -> bool:
    """Some workload got an image of `one` before that of `other`, and none got it after."""
    orders = {
        first < second
        for (mine, theirs), history in product(_differences(one, other), known)
        if (first := _position(mine, history)) is not None
        and (second := _position(theirs, history)) is not None
    }
    return orders == {True}


def _differences(one: Images, other: Images) -> list[tuple[str, str]]:
    """Containers are paired by name. If no name is shared, they are paired in order."""
    pairs = [(one[name], other[name]) for name in one if name in other]
    pairs = pairs or list(zip(one.values(), other.values(), strict=False))
    return [pair for pair in pairs if not same_image(*pair)]


def _position(image: str, history: History) -> int | None:
    return next((index for index, seen in enumerate(history) if same_image(seen, image)), None)
