"""The notes that `hold add` prints: which kubectl and Helm commands behave differently now."""

from collections.abc import Collection

_KINDS = ("Deployment", "StatefulSet", "DaemonSet", "CloneSet")
_WAIT = (
    (
        ("Deployment", "StatefulSet", "CloneSet"),
        "`helm --wait` and `--atomic` succeed while the change still waits for its release",
    ),
    (
        ("DaemonSet",),
        "Helm 3's `--wait` and `--atomic` succeed while the change still waits for its release. "
        "Helm 4 waits for the release, and `--atomic` undoes the change at its timeout",
    ),
)
_UNDO = (
    (("Deployment",), "`kubectl rollout undo` and `restart` are refused"),
    (
        ("StatefulSet", "DaemonSet"),
        "`kubectl rollout undo` and `restart` only change the template, so their change waits at "
        "the gates",
    ),
)


def notes(kinds: Collection[str], workload: str, namespace: str) -> list[str]:
    """The notes for these kinds, or for all kinds if there are none. `workload` is KIND/NAME."""

    def about(facts: tuple[tuple[tuple[str, ...], str], ...]) -> list[str]:
        found = [([k for k in named if k in (kinds or _KINDS)], text) for named, text in facts]
        return [f"On a held {' or '.join(named)}, {text}." for named, text in found if named]

    where = f"{workload} -n {namespace}"
    return [
        *about(_WAIT),
        f"  To wait for a change: rolloutweb release wait {where}",
        *about(_UNDO),
        f"  To roll back an open release: rolloutweb release rollback {where}",
        "  To undo a finished release: rolloutweb release revert ID --reason TEXT",
        f"  To restart: rolloutweb workload restart {where}",
    ]
