"""Wait for an image to reach every pod of a workload, whoever deploys it.

The wait may begin before the change reaches the cluster, so it looks only at the current state and
at later events. An earlier release of the same image says nothing about this attempt.
"""

from collections.abc import Sequence
from functools import partial

from rolloutweb.cli import display, lookup
from rolloutweb.cli.options import Image, Named
from rolloutweb.cli.release_wait import Wait
from rolloutweb.cli.remote import Json
from rolloutweb.cli.terminal import Failed, print_json

# The server sees a change shortly after the cluster does.
DISCOVERY = 10  # seconds for a new workload to be listed, without --timeout
REJECTION = 3  # seconds for a corrected template to replace a rejected one with the same image


def wait_for_images(
    wait: Wait, named: Named, namespace: str | None, cluster: str | None, wanted: Sequence[Image]
) -> None:
    words = ", ".join(map(str, wanted))
    ended_before: set[int] | None = None
    while True:
        find = partial(lookup.find, wait.remote, "workloads/", named, namespace, cluster)
        if (workload := wait.with_retries(find)) is None:
            status = lookup.missing(str(named), namespace, cluster)
            if not wait.timeout and wait.elapsed > DISCOVERY:
                raise Failed(f"{status}. To wait longer for it to be created, give --timeout")
            wait.progress.report("arrival", f"{status} yet")
            wait.pause(status)
            continue
        # By name and not by id, because the deploy may recreate the workload.
        place = {key: workload[key] for key in ("cluster", "namespace", "kind", "name")}
        namespace, cluster = place["namespace"], place["cluster"]
        # Read after the workload, so that a release that made it look finished is seen too.
        releases = wait.with_retries(partial(wait.remote.get, "releases/", **place, limit=20))[
            "results"
        ]
        if ended_before is None:
            ended_before = {release["id"] for release in releases if not release["open"]}
        introducing = [release for release in releases if _introduces(release, wanted)]
        if current := [release for release in introducing if release["id"] not in ended_before]:
            wait.until_ended(current[0]["id"])
            return
        if _is_stable(workload, releases, wanted):
            wait.progress.report("arrival", f"{words} is stable in {lookup.title(workload)}")
            if wait.as_json:
                print_json(workload)
            return
        rejected = _is_rejected(workload, releases, wanted)
        if rejected and wait.elapsed >= min(REJECTION, wait.timeout or REJECTION):
            raise Failed(f"{words} was rejected and will not be released. {workload['notice']}")
        status = (
            f"Waiting for {words} in {lookup.title(workload)}: {_waiting_reason(workload, wanted)}"
        )
        if introducing:
            status += f". Its earlier release, {introducing[0]['id']}, is {introducing[0]['state']}"
        wait.progress.report("arrival", status)
        wait.pause(status)


def _has(images: Json | None, wanted: Sequence[Image]) -> bool:
    found = images or {}
    return all(
        found.get(each.container) == each.image if each.container else each.image in found.values()
        for each in wanted
    )


def _introduces(release: Json, wanted: Sequence[Image]) -> bool:
    return _has(release["images"], wanted) and not _has(release["previous_images"], wanted)


def _is_stable(workload: Json, releases: list[Json], wanted: Sequence[Image]) -> bool:
    """While a rollback returns to the image, or the cluster is unreachable, the answer is no."""
    returning = any(release["state"] == "rolling_back" for release in releases)
    return not (returning or workload["stale"]) and _has(workload["stable_images"], wanted)


def _is_rejected(workload: Json, releases: list[Json], wanted: Sequence[Image]) -> bool:
    """The controller may have put the stable template back, so the spec alone cannot tell."""
    undone = [release["images"] for release in releases if release["state"] == "rolled_back"]
    suspects = [workload["images"], *undone[:1]]
    return workload["notice_code"] == "rejected" and any(_has(each, wanted) for each in suspects)


def _waiting_reason(workload: Json, wanted: Sequence[Image]) -> str:
    if workload["stale"]:
        return "Rolloutweb has no contact with the cluster"
    if _has(workload["images"], wanted):
        return workload["notice"] or "the spec has the image, but not every pod runs it yet"
    return f"the spec has {display.images_in_words(workload['images'])}"
