/* Builds a list of words, and frees its nodes but not the words. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct node {
    char *word;
    struct node *next;
};

static struct node *push(struct node *list, const char *word) {
    struct node *node = malloc(sizeof *node);
    node->word = strdup(word);
    node->next = list;
    return node;
}

int main(void) {
    struct node *list = push(push(push(NULL, "leak"), "a"), "find");
    while (list) {
        struct node *next = list->next;
        puts(list->word);
        free(list);
        list = next;
    }
    return 0;
}
