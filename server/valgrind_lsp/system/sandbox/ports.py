"""Which sockets listen, as the kernel lists them for a process's network.

Invariant: imports only the standard library, and little of that, as `supervisor.py` loads it.
"""

import os
import struct

# The protocol, the host (empty for any), and the port or the path.
Address = tuple[bytes, bytes, bytes]

_UNIX, _INET, _INET6 = 1, 2, 10
_TCP_LISTEN, _NO_PEER = b"0A", b":0000"
_ACCEPTS, _DATAGRAM = b"00010000", b"0002"


def listeners(process: int) -> dict[int, Address]:
    """By the socket's inode."""
    found: dict[int, Address] = {}
    for table in (b"tcp", b"tcp6", b"udp", b"udp6"):
        for _, local, peer, state, *rest in _rows(process, table, 10):
            if state == _TCP_LISTEN or (table.startswith(b"udp") and peer.endswith(_NO_PEER)):
                digits, port = local.split(b":")
                words = (int(digits[at : at + 8], 16) for at in range(0, len(digits), 8))
                host = b"".join(struct.pack("I", word) for word in words)
                found[int(rest[5])] = table[:3], host.lstrip(b"\0"), b"%d" % int(port, 16)
    for _, _, _, flags, kind, _, inode, *path in _rows(process, b"unix", 7):
        if path and (flags == _ACCEPTS or kind == _DATAGRAM):
            found[int(inode)] = b"uni", b"", path[0].rstrip(b"\n")
    return found


def _rows(process: int, table: bytes, columns: int) -> list[list[bytes]]:
    try:
        with open(b"/proc/%d/net/%b" % (process, table), "rb") as file:
            rows = [line.split(None, columns) for line in file][1:]
    except OSError:  # As without IPv6.
        return []
    return [row for row in rows if len(row) >= columns]


def address_in(given: bytes, process: int, descriptor: int) -> Address | None:
    """From the argument of `bind`. None if the kernel is to choose it, or it is no server's."""
    given = given.ljust(24, b"\0")
    (family,), (port,) = struct.unpack_from("H", given), struct.unpack_from("!H", given, 2)
    if family == _UNIX:
        name = given[2:].partition(b"\0")[0] or b"@" + given[3:].rstrip(b"\0")
        # The list has a relative path as it was given, from a folder that we do not know.
        return (b"uni", b"", name) if name.startswith((b"/", b"@")) else None
    if family not in (_INET, _INET6) or not port:
        return None
    protocol = os.getxattr(b"/proc/%d/fd/%d" % (process, descriptor), "system.sockprotoname")
    host = given[4:8] if family == _INET else given[8:24]
    return protocol[:3].lower(), host.lstrip(b"\0"), b"%d" % port


def is_taken(wanted: Address, process: int) -> bool:
    protocol, host, place = wanted
    return any(
        (its_protocol, its_place) == (protocol, place)
        and (its_host == host or not (its_host and host))
        for its_protocol, its_host, its_place in listeners(process).values()
    )


def in_words(address: Address) -> str:
    protocol, _, place = address
    return f"{'the socket' if protocol == b'uni' else 'port'} {os.fsdecode(place)}"
