/* Sends each request back, on this machine only. It leaks a buffer for every request. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void answer(int peer) {
    char *request = malloc(256);
    ssize_t size = read(peer, request, 256);
    if (size > 0 && write(peer, request, size) < 0)
        perror("write");
}

int main(void) {
    const char *port = getenv("ECHO_PORT");
    struct sockaddr_in address = {
        .sin_family = AF_INET,
        .sin_port = htons(port ? atoi(port) : 7117),
        .sin_addr = {htonl(INADDR_LOOPBACK)},
    };
    int listener = socket(AF_INET, SOCK_STREAM, 0), yes = 1;
    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
    if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 8)) {
        perror("cannot listen");
        return 1;
    }
    for (;;) {
        int peer = accept(listener, NULL, NULL);
        if (peer < 0)
            continue;
        answer(peer);
        close(peer);
    }
}
