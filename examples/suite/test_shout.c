#include "text.h"

#include <stdlib.h>
#include <string.h>

int main(void) {
    char *loud = shout("hello");
    int is_wrong = strcmp(loud, "HELLO") != 0;
    free(loud);
    return is_wrong;
}
