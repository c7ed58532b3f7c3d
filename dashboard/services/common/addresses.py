"""Which network addresses Rolloutweb may send to. `outbound.guard` enforces this on sockets."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from django.conf import settings

Address = IPv4Address | IPv6Address

# Clouds keep their metadata services here, outside the link-local ranges.
_METADATA = {
    ip_address(text)
    for text in (
        *("100.100.100.200", "168.63.129.16", "192.0.0.192"),
        *("fd00:ec2::254", "fd00:ec2::23", "fd20:ce::254", "fd00:c1::a9fe:a9fe"),
    )
}
_THIS_HOST = ip_network("0.0.0.0/8")
_NAT64 = ip_network("64:ff9b::/96")
_CARRIERS = [ip_network(text) for text in ("::/96", "::ffff:0:0:0/96", "64:ff9b:1::/48")]


def refusal(address: Address) -> str | None:
    """Why nothing may be sent to the address, or None if it is allowed."""
    if isinstance(address, IPv6Address):
        address = IPv6Address(int(address))  # without its zone
        if address.ipv4_mapped or address in _NAT64:
            return refusal(_last_bits(address))
        if reason := next(filter(None, map(refusal, _tunnelled(address))), None):
            return reason
    if address.is_link_local or address in _METADATA:
        return f"{address} is a link-local or metadata address, which is never allowed"
    if address.is_multicast or address.is_unspecified or address in _THIS_HOST:
        return f"{address} is not the address of one host"
    site_local = isinstance(address, IPv6Address) and address.is_site_local
    if address.is_global and not (address.is_reserved or site_local):
        return None
    if is_listed(address):
        return None
    return (
        f"{address} is a private or loopback address. "
        "An operator can allow its range in ROLLOUTWEB_OUTBOUND_ALLOW"
    )


def is_listed(address: Address) -> bool:
    return any(address in network for network in settings.OUTBOUND_ALLOW)


def _tunnelled(address: IPv6Address) -> list[IPv4Address]:
    """The IPv4 addresses to which a gateway would translate this IPv6 address."""
    if int(address) > 1 and any(address in network for network in _CARRIERS):
        return [_last_bits(address)]
    return [address.sixtofour] if address.sixtofour else list(address.teredo or ())


def _last_bits(address: IPv6Address) -> IPv4Address:
    return IPv4Address(int(address) & 0xFFFFFFFF)
