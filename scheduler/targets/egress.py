"""The egress guard: which addresses a tenant's target may make us dial."""

from collections.abc import Collection, Sequence
from contextvars import ContextVar
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

# A caller that sets this to a list gets in it the addresses that the guard refuses.
refused_addresses: ContextVar[list[str]] = ContextVar("refused_addresses")

# Spelled out, because `is_global` differs between Python releases and is true for multicast and for NAT64.
_NOT_PUBLIC = [
    ip_network(network)
    for network in (
        "0.0.0.0/8",
        "10.0.0.0/8",
        "100.64.0.0/10",  # carrier-grade NAT
        "127.0.0.0/8",
        "168.63.129.16/32",  # Azure's host services, on an address that looks public
        "169.254.0.0/16",
        "172.16.0.0/12",
        "192.0.0.0/24",
        "192.0.2.0/24",
        "192.88.99.0/24",
        "192.168.0.0/16",
        "198.18.0.0/15",
        "198.51.100.0/24",
        "203.0.113.0/24",
        "224.0.0.0/3",  # multicast, reserved and broadcast
        "2001::/23",  # Teredo and other protocol assignments
        "2001:db8::/32",
        "2002::/16",  # 6to4
        "3fff::/20",
    )
]
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NAT64 = IPv6Network("64:ff9b::/96")
_ISATAP_MARKS = (0x00005EFE, 0x02005EFE)


def may_dial(host: str, allowed: Sequence[Network]) -> bool:
    """Return whether a numeric address is public, or inside a range that the operator allows."""
    try:
        address = ip_address(host)
    except ValueError:
        return False
    if isinstance(address, IPv6Address) and address.ipv4_mapped:
        address = address.ipv4_mapped
    return any(address in network for network in allowed) or _is_public(address)


def ranges_that_allow(hosts: Collection[str], ranges: Collection[str]) -> frozenset[str]:
    """Return those of the ranges that would allow one of these refused addresses."""
    return frozenset(each for each in ranges if any(may_dial(host, [ip_network(each)]) for host in hosts))


def _is_public(address: IPv4Address | IPv6Address) -> bool:
    if isinstance(address, IPv6Address):
        last_four_bytes = IPv4Address(address.packed[12:])
        # On a network with only IPv6, this is how every IPv4 host is reached.
        if address in _NAT64:
            return _is_public(last_four_bytes)
        if address not in _GLOBAL_UNICAST:
            return False
        if int.from_bytes(address.packed[8:12]) in _ISATAP_MARKS and not _is_public(last_four_bytes):
            return False
    return not any(address in network for network in _NOT_PUBLIC)
