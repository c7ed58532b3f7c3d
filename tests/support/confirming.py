"""Answer a page as a browser would, with what that page showed."""

from tests.support.pages import value


def confirmed(client, path, **typed):
    return client.post(path, typed | {"expect": value(client.get(path), "expect")}, follow=True)


def previewed(client, path, form):
    shown = value(client.post(path, form), "confirm")
    return client.post(path, form | {"confirm": shown}, follow=True)
