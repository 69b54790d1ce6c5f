#include <stdlib.h>

int sum(int count) {
    int total = 0;
    for (int i = 0; i < count; i++)
        total += i * count;
    return total;
}

int main(int argc, char **argv) {
    char *volatile lost = malloc(400 * argc);
    lost = NULL;
    return !sum(1000 * argc);
}
