"""Encryption under the credential keys. A sealed value names its key, so keys can rotate."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

FORMAT = "v1:"


class SealBroken(Exception):
    pass


class TemplateUnreadable(SealBroken):
    """The message is a whole sentence, for people."""


def prefix(key_id: str) -> str:
    return f"{FORMAT}{key_id}:"


def encrypt(text: str) -> str:
    key_id = next(iter(settings.CREDENTIAL_KEYS))
    return f"{prefix(key_id)}{_cipher(key_id).encrypt(text.encode()).decode()}"


def decrypt(sealed: str) -> str:
    key_id, _, token = sealed.removeprefix(FORMAT).rpartition(":")
    try:
        return _cipher(key_id).decrypt(token).decode()
    except (KeyError, InvalidToken):
        raise SealBroken(
            f"credential key {key_id} is missing or has changed; "
            "after a rotation, restart this process with the new keys"
        ) from None


def _cipher(key_id: str) -> Fernet:
    key = hashlib.sha256(settings.CREDENTIAL_KEYS[key_id].encode()).digest()
    return Fernet(base64.urlsafe_b64encode(key))
