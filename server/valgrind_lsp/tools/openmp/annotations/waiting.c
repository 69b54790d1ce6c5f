/* Waiting for tasks: `taskwait` for children only, and `taskgroup` for all descendants. */
#include <stdlib.h>

#include "context.h"
#include "dependences.h"

void WRAPPER(GOMPZutaskwait)(void) {
    ORIGINAL(original);
    call(original, 0, 0);
    receive_from_tasks(tag(context.task, CHILDREN));
}

void WRAPPER(GOMPZutaskwaitZudepend)(const Word *list) {
    ORIGINAL(original);
    call(original, (Word)list, 0);
    for (size_t i = 0; i < count_dependences(list); i++)
        await_dependence(dependence_at(list, i, context.task));
}

void WRAPPER(GOMPZutaskgroupZustart)(void) {
    ORIGINAL(original);
    Group *group = malloc(sizeof *group);
    if (!group)
        abort(); /* As libgomp is about to. */
    *group = (Group){new_id(), context.groups};
    context.groups = group;
    call(original, 0, 0);
}

void WRAPPER(GOMPZutaskgroupZuend)(void) {
    ORIGINAL(original);
    call(original, 0, 0);
    Group *group = context.groups;
    if (!group) /* libgomp opened it itself, for a worksharing construct's task reduction. */
        return;
    receive_from_tasks(tag(group->id, GROUP));
    forget(tag(group->id, GROUP));
    context.groups = group->outer;
    free(group);
}

void WRAPPER(ompZufulfillZueventZa)(Word event) {
    ORIGINAL(original);
    send_on(tag(0, EVENTS));
    call(original, event, 0);
}
