"""What the wire protocols share."""

import socket

from simbench.api.errors import InputError

LOOPBACK = "127.0.0.1"

Address = tuple[str, int]


class WireError(ValueError):
    """Bytes that are not a valid message, or a message that the protocol cannot carry."""


def resolve(host: str, port: int = 0) -> Address:
    """An IPv4 address, looked up once so that no later call waits for a name server."""
    if not 0 <= port <= 65535:
        raise InputError(f"port must be 0 to 65535, got {port}.")
    if not host:
        raise InputError("host is empty. Give a name or an IPv4 address.")
    try:
        return socket.gethostbyname(host), port
    except (OSError, ValueError, TypeError):
        raise InputError(f"host '{host}' is not a known name or an IPv4 address.") from None


def resolve_peer(host: str, port: int | None = None) -> Address:
    """As `resolve`, for the far end, where the wildcards mean nothing."""
    address = resolve(host, port or 0)
    if address[0] == "0.0.0.0":
        raise InputError(f"the peer must be one host, got '{host}'.")
    if port == 0:
        raise InputError("the peer's port must be 1 to 65535, got 0.")
    return address
