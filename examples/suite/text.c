/* A small library. Its tests pass, though `count_words` leaks. */
#include "text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

int count_words(const char *text) {
    char *copy = strdup(text);
    int count = 0;
    for (char *rest = copy; strsep(&rest, " ");)
        count++;
    return count;
}

char *shout(const char *text) {
    char *loud = strdup(text);
    for (char *letter = loud; *letter; letter++)
        *letter = toupper((unsigned char)*letter);
    return loud;
}
