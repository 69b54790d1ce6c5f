#include "text.h"

int main(void) {
    return count_words("one two three") != 3;
}
