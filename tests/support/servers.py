"""A small server on loopback, whose requests are single letters."""

import socket
import sys
import time

from support.project import PATIENCE_SECONDS, line_of, source

_SERVER = """
    #include <netinet/in.h>
    #include <pthread.h>
    #include <sys/wait.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <unistd.h>
    static struct entry { struct entry *next; char text[24]; } *entries;
    static void *volatile cache, *volatile lost;
    static volatile long total;
    static void start_up(void) { START }
    static void work(void) { for (int n = 0; n < 1000; n++) total += n; }
    static void answer(char request) {
        if (request == 'l') { lost = malloc(40); FREE lost = NULL; }
        if (request == 'g') {
            struct entry *entry = malloc(sizeof *entry);
            entry->next = entries, entries = entry;
        }
        if (request == 'o' && !cache) cache = malloc(100);
        if (request == 'w') work();
        if (request == 'c') abort();
        if (request == 'x') exit(3);
    }
    static void *serve(void *listener) {
        for (char request;;) {
            int peer = accept(*(int *)listener, NULL, NULL);
            while (read(peer, &request, 1) == 1) answer(request);
            close(peer);
        }
    }
    int main(void) {
        struct sockaddr_in at = {AF_INET, htons(PORT), {htonl(INADDR_LOOPBACK)}};
        int listener = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
        setsockopt(listener, SOL_SOCKET, SO_REUSEPORT, &yes, sizeof yes);
        start_up();
        bind(listener, (struct sockaddr *)&at, sizeof at);
        listen(listener, 8);
        SERVE
    }
"""
_CLIENT = """
    import socket, sys
    if sys.argv[2] == "-": sys.exit()
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as line:
        line.sendall(sys.argv[2].encode())
        line.shutdown(socket.SHUT_WR)
        line.recv(1)
    sys.exit("a wrong reply" if "!" in sys.argv[2] else 0)
"""
LEAK_LINE, GROWTH_LINE, START_LINE, WORK_LINE = (
    line_of(source(_SERVER), each) for each in ("malloc(40)", "sizeof *entry", "START", "n < 1000")
)
DEAF = "signal(SIGTERM, SIG_IGN);"
IN_A_WORKER = "if (fork()) for (;;) pause(); serve(&listener);"
IN_A_THREAD = "pthread_t t; pthread_create(&t, NULL, serve, &listener); pthread_join(t, NULL);"


class Server:
    def __init__(self, project):
        self._project = project
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def text(self, *, start="", serve="serve(&listener);", mended=False):
        parts = {"START": start, "SERVE": serve, "FREE": "free(lost);" if mended else ""}
        text = source(_SERVER).replace("PORT)", f"{self.port})")
        for name, code in parts.items():
            text = text.replace(name, code)
        return text

    def write(self, *, client=None, more="", **how):
        """`client` has its requests."""
        self._project.write("server.c", self.text(**how))
        settings = 'on_save = ["memcheck"]\n'
        if client is not None:
            self._project.write("load.py", _CLIENT)
            settings += f'[targets.server]\nprogram = "server.c"\n{more}\n'
            settings += f'client = "{sys.executable} -S load.py {self.port} {client}"\n'
        self._project.write("valgrind-lsp.toml", settings)

    def send(self, requests):
        """Waits until it listens, and then until it has dealt with them."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with socket.socket() as line:
                if line.connect_ex(("127.0.0.1", self.port)) == 0:
                    line.sendall(requests.encode())
                    line.shutdown(socket.SHUT_WR)
                    return line.recv(1)
            assert time.monotonic() < deadline, "It never listened."
            time.sleep(0.05)
