"""Renders a page for many readers at once.

A *viewer* is a frozen value that holds all that a page knows about its reader, such as their role.
It is the only input that differs between readers, so readers with equal viewers share one
rendering. To show something else about the reader, add a field to the page's viewer.
"""

from collections.abc import Collection, Hashable, Mapping
from typing import Protocol, TypeVar

from django.contrib.auth.models import User

from dashboard.web.live import sessions

ATTEMPTS = 3
Viewer = TypeVar("Viewer", bound=Hashable)


class SharedPage(Protocol[Viewer]):
    def viewers(self, users: Collection[User]) -> Mapping[User, Viewer]:
        """Leaves out the users who may not see the page."""

    def render(self, viewer: Viewer) -> str:
        """The live part of the page. It is rendered without a request."""


def render_for(page: SharedPage[Viewer], readers: Mapping[str, User]) -> dict[str, str]:
    """The page for each session that is still signed in and may see it.

    `readers` has the user of each session key, as it was when that session's stream began.
    """
    texts: dict[str, str] = {}
    before = _viewers(page, readers)
    for _ in range(ATTEMPTS):
        if not before:
            break
        renderings = {viewer: page.render(viewer) for viewer in set(before.values())}
        # Sessions are checked afterwards, because a reader may lose access during the rendering.
        after = _viewers(page, sessions.still_signed_in({key: readers[key] for key in before}))
        texts |= {key: renderings[viewer] for key, viewer in after.items() if viewer == before[key]}
        before = {key: viewer for key, viewer in after.items() if key not in texts}
    return texts


def _viewers(page: SharedPage[Viewer], users: Mapping[str, User]) -> dict[str, Viewer]:
    viewers = page.viewers(set(users.values()))
    return {key: viewers[user] for key, user in users.items() if user in viewers}
