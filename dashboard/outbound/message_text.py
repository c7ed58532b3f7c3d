"""The title and lines of a chat or email message.

Every chat service has its own markup, and most link or mention even in plain text. No escape works
in all of them, so each character that means something anywhere is replaced by a harmless one that
looks similar.
"""

import re
from collections import Counter

from dashboard.models import Topic
from dashboard.outbound import change_text
from dashboard.plans.routing import share_in_words
from dashboard.services.notifications import contents
from dashboard.services.notifications.contents import Message

MAX_LENGTH = 300  # of each piece, since a chat service refuses a long message whole
MAX_LISTED = 12  # releases
MAX_BODY = 1500  # Discord takes 2,000 characters, with the title and the link
_MAY_DIFFER = ("text", "share", "environment")
_UNKNOWN = "not known"
_LOOK_ALIKES = str.maketrans(
    {
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "#": "\N{FULLWIDTH NUMBER SIGN}",
        "&": "\N{FULLWIDTH AMPERSAND}",
        "$": "\N{FULLWIDTH DOLLAR SIGN}",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "[": "\N{FULLWIDTH LEFT SQUARE BRACKET}",
        "]": "\N{FULLWIDTH RIGHT SQUARE BRACKET}",
        "{": "\N{FULLWIDTH LEFT CURLY BRACKET}",
        "}": "\N{FULLWIDTH RIGHT CURLY BRACKET}",
        "*": "\N{ASTERISK OPERATOR}",
        "_": "\N{FULLWIDTH LOW LINE}",
        "`": "\N{MODIFIER LETTER GRAVE ACCENT}",
        "~": "\N{TILDE OPERATOR}",
        "|": "\N{DIVIDES}",
        "\\": "\N{SET MINUS}",
        "\N{IDEOGRAPHIC FULL STOP}": "\N{ONE DOT LEADER}",
    }
)
_LINKING_DOT = re.compile(r"\.(?=[^\W\d]{2})|(?<=\d)\.(?=\d+\.\d+\.\d)")  # a domain's or an IP's
_LINKING_COLON = re.compile(r":(?=/|[\w+-]+:)|(?<=\btel):|(?<=\bmailto):", re.IGNORECASE)
_COMMAND = re.compile(r"(?<!\S)/(?=\w)")


def without_markup(text: str) -> str:
    """On one line, and with no mention, link, emoji code or markup."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    text = text if len(text) <= MAX_LENGTH else text[: MAX_LENGTH - 1] + "…"
    text = _LINKING_COLON.sub("\N{RATIO}", _LINKING_DOT.sub("\N{ONE DOT LEADER}", text))
    return _COMMAND.sub("\N{DIVISION SLASH}", text).translate(_LOOK_ALIKES)


def title(message: Message) -> str:
    event, releases = message["event"], message["releases"]
    what = Topic(event).label if event in Topic.values else "Test message"
    if event == Topic.FINISHED and len({each["state"] for each in releases}) == 1:
        what = _state(releases[0]).capitalize()
    if len(releases) > 1:
        subject, where = contents.subject_in_words(message), _each(releases, "environment")
        return f"{what}: {len(releases)} releases of {without_markup(f'{subject} in {where}')}"
    if not message["workload"]:
        return f"{what} for team {without_markup(message['team'])}"
    where = contents.environment_of(message) or message["cluster"]
    return f"{what}: {without_markup(message['workload'])} in {without_markup(where)}"


def lines(message: Message) -> list[str]:
    """Each line begins with fixed words, because the start of a line can be markup too."""
    return _of_several(message) if len(message["releases"]) > 1 else _of_one(message)


def _of_one(message: Message) -> list[str]:
    """A message that an earlier version stored lacks the fields that are read with `get`."""
    release = message["release"] or {}
    subject = f"Release {release['id']}" if release else "Rolloutweb"
    author = release.get("author") or release.get("started_by")
    return [
        f"{subject}: {without_markup(message['text'])}",
        *_labelled(
            ("Approving gives the new version", _share(message)),
            ("Environment", contents.environment_of(message)),
            ("Group", (message.get("group") or {}).get("name")),
            ("Commit", message.get("commit")),
            ("Change", release and change_text.in_full(release)),
            ("Author", release and (author or _UNKNOWN)),
            ("Started by", release.get("started_by") != author and release.get("started_by")),
            ("By", message["event"] != Topic.BYPASSED and message["actor"]),
            ("Reason", message["comment"]),
        ),
    ]


def _of_several(message: Message) -> list[str]:
    """What all releases share is said once. Then each gets a line, while there is room."""
    releases = message["releases"]
    states = Counter(_state(each) for each in releases)
    alike = {name: len({_said(each, name) for each in releases}) == 1 for name in _MAY_DIFFER}
    found = _labelled(
        ("Each release", alike["text"] and releases[0]["text"]),
        ("Results", len(states) > 1 and ", ".join(f"{n} {state}" for state, n in states.items())),
        ("Approving gives the new version", alike["share"] and _share(releases[0])),
        ("Environment", _each(releases, "environment")),
        ("Commit", message["commit"]),
        ("Author", _each(releases, "author") or _UNKNOWN),
    )
    for shown, release in enumerate(releases):
        where = "" if alike["environment"] else f" in {release['environment']}"
        what = f"{release['workload']}{where}, {change_text.in_short(release)}"
        own = [_said(release, name) for name in ("text", "share") if not alike[name]]
        pieces = [without_markup(piece) for piece in (what, *own) if piece]
        line = f"Release {release['id']}: {'. '.join(pieces)}"
        if shown and (shown == MAX_LISTED or len("".join([*found, line])) > MAX_BODY):
            return [*found, f"And {len(releases) - shown} more"]
        found.append(line)
    return found


def _labelled(*pairs: tuple[str, object]) -> list[str]:
    return [f"{label}: {without_markup(str(value))}" for label, value in pairs if value]


def _each(releases: list[Message], field: str) -> str:
    values = sorted({each[field] for each in releases} - {""})
    return ", ".join(values[:3]) + (f" and {len(values) - 3} more" if values[3:] else "")


def _said(release: Message, name: str) -> str:
    return _share(release) if name == "share" else str(release[name])


def _share(message: Message) -> str:
    traffic = message.get("traffic")
    return "" if traffic is None else share_in_words(traffic, message["matches"])


def _state(release: Message) -> str:
    return str(release["state"]).replace("_", " ")
