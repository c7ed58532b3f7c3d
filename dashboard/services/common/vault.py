"""Stored credentials, which are decrypted only where they are used."""

import json
from typing import Any

from dashboard.models import sealing
from dashboard.models.sealing import SealBroken

__all__ = ["SealBroken", "can_unseal", "seal", "unseal"]


def seal(value: Any) -> str:
    return sealing.encrypt(json.dumps(value))


def unseal(sealed: str) -> Any:
    return json.loads(sealing.decrypt(sealed))


def can_unseal(sealed: str) -> bool:
    try:
        unseal(sealed)
    except SealBroken:
        return False
    return True
