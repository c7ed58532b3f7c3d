import pytest
from django.contrib.auth.models import User

from dashboard.services.accounts import users
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import BadInput


@pytest.mark.parametrize(
    ("password", "cause"),
    [
        ("password", "too common"),
        ("Qwerty123", "too common"),
        ("4815162342108", "entirely numeric"),
        ("margarete1", "too similar to the username"),
    ],
)
def test_a_password_that_is_easy_to_guess_is_refused(db, password, cause):
    with pytest.raises(BadInput, match=cause):
        users.add_user(CONSOLE, "margarete", password=password)
    assert not User.objects.exists()
