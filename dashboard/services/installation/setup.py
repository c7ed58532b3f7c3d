"""First run: a secret link creates the operator, and stops working once any user exists."""

from django.contrib.auth.models import User
from django.db import transaction
from django.utils.crypto import constant_time_compare, salted_hmac

from dashboard.models import Role
from dashboard.services.accounts import users
from dashboard.services.audit import audit_log
from dashboard.services.common import access
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import NotFound


def setup_path() -> str | None:
    return None if User.objects.exists() else f"/setup/{_secret()}/"


def check_link(secret: str) -> None:
    if User.objects.exists() or not constant_time_compare(secret, _secret()):
        raise NotFound("not_found", "This set-up link is wrong or has been used")


@transaction.atomic
def create_operator(secret: str, name: str, password: str, team: str, address: str) -> User:
    # If two people use the link at once, the second waits here and then finds it used.
    access.lock_accounts()
    check_link(secret)
    # Only the server's console shows the link, so its holder acts with the console's rights.
    user = users.add_user(
        CONSOLE, name, password=password, operator=True, team=team, role=Role.ADMIN
    )
    audit_log.record(access.in_browser(user, address), "sign_in", "Signed in by the set-up link")
    return user


def _secret() -> str:
    return salted_hmac("rolloutweb.setup", "", algorithm="sha256").hexdigest()[:32]
