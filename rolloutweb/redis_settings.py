"""Read `REDIS_URL`. Every client connects by this one URL, so the rules for TLS are put into it."""

import ssl
from urllib.parse import parse_qsl, urlencode

from django.core.exceptions import ImproperlyConfigured

_SCHEMES = ("redis://", "rediss://", "unix://")
# Unless it is told so, Celery checks nothing.
_VERIFIED = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}


def verified_url(url: str) -> str:
    """With `rediss://`, the server's certificate and host name are always checked."""
    if url and not url.startswith(_SCHEMES):
        raise ImproperlyConfigured(f"REDIS_URL must start with one of {', '.join(_SCHEMES)}")
    address, _, query = url.partition("?")
    options = dict(parse_qsl(query))
    if not url.startswith("rediss://"):
        if any(name.startswith("ssl_") for name in options):
            raise ImproperlyConfigured("REDIS_URL has ssl_ options, which need rediss://")
        return url
    for name, value in _VERIFIED.items():
        if options.get(name, value).lower().removeprefix("cert_") != value:
            raise ImproperlyConfigured(
                f"REDIS_URL cannot set {name}: the certificate and host name are always checked. "
                "For a private CA, use ssl_ca_certs=PATH instead"
            )
    if authority := options.get("ssl_ca_certs"):
        try:
            ssl.create_default_context(cafile=authority)
        except OSError as error:
            cause = (
                "it has no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            )
            raise ImproperlyConfigured(
                f"REDIS_URL names the CA file {authority}, which cannot be used: {cause}"
            ) from None
    return f"{address}?{urlencode(options | _VERIFIED)}"
