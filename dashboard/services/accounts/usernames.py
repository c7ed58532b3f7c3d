"""Find and compare user names, ignoring case."""

from django.contrib.auth.models import User

LONGEST = 150


def find(name: str) -> User | None:
    if len(name) > LONGEST or not name.isprintable():
        return None
    if name.isascii():
        return User.objects.filter(username__iexact=name).first()
    # SQLite, and PostgreSQL in some locales, know the case of ASCII letters only.
    names = [n for n in User.objects.values_list("username", flat=True) if same(n, name)]
    return User.objects.filter(username__in=[name] if name in names else names).first()


def same(one: str, other: str) -> bool:
    return one.lower() == other.lower()


def stored(name: str) -> str:
    """The name as it is stored for its user, or unchanged if there is no such user."""
    user = find(name)
    return user.username if user else name
