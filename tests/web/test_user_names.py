import pytest

from dashboard.models import Team
from dashboard.services.accounts import teams, tokens, users
from dashboard.services.common.access import CONSOLE
from dashboard.services.common.errors import Conflict
from tests.support.caller import Caller


@pytest.mark.parametrize(("name", "typed"), [("O'Neil", "o'NEIL"), ("Élodie", "éLODIE")])
def test_a_name_means_the_same_user_whatever_its_case(cast, name, typed):
    user, shop = users.create_user(CONSOLE, name), Team.objects.get(name="shop")
    with pytest.raises(Conflict, match="already"):
        users.create_user(CONSOLE, typed)
    assert users.add_user(CONSOLE, typed, operator=True) == user
    caller, path = Caller(tokens.create(CONSOLE, typed).secret), f"teams/{shop.pk}/members/"
    assert caller.post(path, {"user": typed, "role": "viewer"})["user"] == name
    for listing in (f"{path}?user=", "users/?name=", "tokens/?user="):
        assert len(caller.column(listing + typed)) == 1, listing
    teams.add_ci_account(CONSOLE, shop, "shop-ci")
    secret = tokens.create(CONSOLE, "SHOP-CI").secret
    assert tokens.authenticate(secret, "here", typed).acts_for == name
