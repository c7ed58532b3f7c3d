"""A release, or the preview of one, for a person to read."""

from rolloutweb.cli.lookup import title
from rolloutweb.cli.remote import Json
from rolloutweb.cli.terminal import print_json, print_table, say, warn

MAX_PROBLEMS = 10


def images_in_words(images: Json | None) -> str:
    return ", ".join(f"{container}={image}" for container, image in (images or {}).items())


def headline(release: Json) -> str:
    return f"Release {release['id']} of {title(release)}: {release['summary']}"


def state_in_words(release: Json) -> str:
    return f"{release['state']}: {release['reason']}"


def pods_in_words(batch: Json) -> str:
    pods = batch["pods"]
    return f"{sum(pod['ready'] for pod in pods)}/{len(pods)} ready" if pods else ""


def show(release: Json, output: str) -> None:
    (print_json if output == "json" else print_release)(release)


def confirm(done: str, release: Json, output: str) -> None:
    say(f"{done} release {release['id']} of {title(release)}", err=output == "json")
    if output == "json":
        print_json(release)
    else:
        say(state_in_words(release))


def problems(release: Json) -> list[str]:
    """The pods that keep a batch from being ready, known causes first, and those that failed."""
    unready = [pod for batch in release["batches"] for pod in batch["pods"] if not pod["ready"]]
    unready.sort(key=lambda pod: not pod.get("reason"))
    lines = [
        f"Pod {pod['name']} is not ready: {pod.get('reason') or 'starting'}"
        for pod in unready[:MAX_PROBLEMS]
    ]
    if len(unready) > MAX_PROBLEMS:
        lines.append(f"{len(unready) - MAX_PROBLEMS} more pods are not ready")
    failed = [pod for batch in release["batches"] for pod in batch.get("failed_pods", [])]
    lines += [f"Pod {pod['name']} failed: {pod['reason']}" for pod in failed[-MAX_PROBLEMS:]]
    if len(failed) > MAX_PROBLEMS:
        lines.append(f"{len(failed) - MAX_PROBLEMS} more pods failed")
    hooked = [pod for pod in release["hooked_pods"] if pod["waits_for"]]
    return lines + [f"{pod['state']}: {pod['waits_for']}" for pod in hooked]


def started_checks(release: Json) -> list[Json]:
    """The checks that have started. If a check ran several times, only its last run is listed."""
    last = {check_name(check): check for check in release["checks"]}
    return [check for check in last.values() if check["state"] != "pending"]


def check_name(check: Json) -> str:
    return f"{check['name']} {_place(check)}"


def check_in_words(check: Json) -> str:
    return f"Check {check_name(check)}. {check['verdict']}"


def _place(check: Json) -> str:
    return f"before batch {check['batch']}" if check["batch"] else "after the last batch"


def warnings(release: Json) -> list[str]:
    """The warnings. For an ended release, only those about pods that the release left out."""
    texts = [w["text"] for w in release["warnings"] if release["open"] or w["code"] == "left_out"]
    if release["stale"] and release["open"]:
        texts.append(f"{release['cluster']} has not been read recently, so this may be out of date")
    return [f"Warning: {text}" for text in texts]


def print_release(release: Json) -> None:
    say(headline(release))
    say(state_in_words(release))
    say(release["url"])
    say()
    print_table(
        ["BATCH", "TARGET", "STATE", "PODS", "GATE BEFORE IT", "APPROVED BY"],
        [
            [
                *(batch["number"], batch["target"], batch["state"], pods_in_words(batch)),
                _gate(batch),
                _approvers(release, batch),
            ]
            for batch in release["batches"]
        ],
    )
    if release["open"] and release.get("surge"):
        say(f"{release['surge']['text']}.")
    if release.get("checks"):
        say()
        print_table(
            ["CHECK", "WHEN", "RULE", "RESULT"],
            [[c["name"], _place(c), c["rule"], c["verdict"]] for c in release["checks"]],
        )
    for line in problems(release):
        say(line)
    for line in warnings(release):
        say(line, err=True)


def print_preview(preview: Json) -> None:
    before = preview["previous_images"]
    changed = {name: new for name, new in preview["images"].items() if before.get(name) != new}
    change = f"{images_in_words(changed) or 'pod template changed'}, {preview['replicas']} pods"
    if preview["to_replicas"] is not None:
        size = preview["to_replicas"]
        change = f"{preview['replicas']} → {size} replica{'s' * (size != 1)}"
    say(f"Would release {title(preview)}: {change}")
    say()
    print_table(
        ["BATCH", "TARGET", "MOVES", "GATE BEFORE IT"],
        [
            [b["number"], b["target"], b["adds"], "skipped" if b["skipped"] else b["gate"]]
            for b in preview["batches"]
        ],
    )
    for note in filter(None, (batch.get("note") for batch in preview["batches"])):
        say(f"{note}.")
    if preview["surge"]:
        say(f"{preview['surge']['text']}.")
    if not all(change["path"].endswith("].image") for change in preview["diff"]["changes"]):
        say()
        print_diff(preview["diff"])
    warn(preview["warnings"])


def print_diff(diff: Json) -> None:
    for change in diff["changes"]:
        say(f"{change['path']}: {change['kind']}{' (masked)' if change['masked'] else ''}")
        for sign, value in (("-", change["before"]), ("+", change["after"])):
            for line in [] if value is None else value.split("\n"):
                say(f"  {sign} {line}")
    if diff["unlisted"]:
        say(f"{diff['unlisted']} more fields differ")
    if not diff["changes"]:
        say("The pod template does not change.", err=True)


def _gate(batch: Json) -> str:
    if batch["state"] == "skipped":
        return ""
    return ". ".join(filter(None, [batch["gate"], batch.get("skip")]))


def _approvers(release: Json, batch: Json) -> str:
    """Who approved the batch. Approvals that are no longer valid are left out."""
    given = release["approvals"]
    return ", ".join(a["actor"] for a in given if a["batch"] == batch["number"] and a["valid"])
