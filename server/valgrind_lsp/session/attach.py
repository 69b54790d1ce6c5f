"""Join the terminal that this runs in to a program that the server runs.

Usage: python -I -S attach.py SOCKET

Invariant: imports only the standard library.
"""

import os
import select
import signal
import socket
import sys
from contextlib import suppress

END_OF_INPUT = b"\x04"  # What the terminal at the other end takes for Ctrl-D.


def relay(server: socket.socket) -> None:
    watched = [server.fileno(), 0]
    while True:
        if server.fileno() in select.select(watched, [], [])[0]:
            if not (data := server.recv(65536)):
                return
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        elif typed := os.read(0, 4096):
            server.sendall(typed)
        else:
            server.sendall(END_OF_INPUT)
            watched = watched if os.isatty(0) else watched[:1]


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with socket.socket(socket.AF_UNIX) as connection, suppress(OSError, KeyboardInterrupt):
        connection.connect(sys.argv[1])
        relay(connection)
    # An editor may close the terminal as soon as this exits.
    with suppress(EOFError, KeyboardInterrupt):
        input("\nPress Enter to close.")
