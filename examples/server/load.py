"""Send ten requests to the echo server, and fail if a reply is wrong."""

import os
import socket
import sys

PORT = int(os.environ.get("ECHO_PORT", "7117"))

for _ in range(10):
    with socket.create_connection(("127.0.0.1", PORT)) as connection:
        connection.sendall(b"hello")
        if connection.recv(256) != b"hello":
            sys.exit("The reply is wrong.")
