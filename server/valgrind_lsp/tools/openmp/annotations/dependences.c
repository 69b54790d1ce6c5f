/* A list is [n, writers, address...] or [0, n, writers, mutexes, readers, address..., depobj...].
 * Addresses come in the order of those counts, and a depobj points to [address, kind]. */
#include "dependences.h"

enum { DEPEND_IN = 1 };

size_t count_dependences(const Word *list) {
    if (!list)
        return 0;
    return list[0] ? list[0] : list[1];
}

Dependence dependence_at(const Word *list, size_t index, Id parent) {
    if (list[0])
        return (Dependence){part_of(parent, list[2 + index]), index >= list[1]};
    Word entry = list[5 + index], writers = list[2] + list[3];
    if (index < writers + list[4])
        return (Dependence){part_of(parent, entry), index >= writers};
    const Word *object = (const Word *)entry;
    return (Dependence){part_of(parent, object[0]), object[1] == DEPEND_IN};
}

void await_dependence(Dependence dependence) {
    receive_from_tasks(tag(dependence.id, WRITERS));
    if (!dependence.only_reads)
        receive(tag(dependence.id, READERS));
}

void fulfil_dependence(Dependence dependence) {
    send_on(tag(dependence.id, dependence.only_reads ? READERS : WRITERS));
}
