#pragma once

int count_words(const char *text);
char *shout(const char *text); /* The caller frees the result. */
