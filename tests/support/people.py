"""People for fixtures. Hundreds of tests need some, and the services are slower by far."""

from django.contrib.auth.models import User

from dashboard.models import Membership, Team


def member(name, team, role):
    """As `accounts.add_user` leaves them, but without rows in the history."""
    user = User.objects.filter(username=name).first() or User.objects.create_user(name)
    team, _ = Team.objects.get_or_create(name=team)
    membership = Membership(team=team, user=user, role=role, given_role=role)
    Membership.objects.bulk_create(
        [membership],
        update_conflicts=True,
        unique_fields=["team", "user"],
        update_fields=["role", "given_role"],
    )
    return user
