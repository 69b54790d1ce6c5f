/* Creating and running tasks. Each gets a header before its data, which libgomp copies with it. */
#include <stdlib.h>
#include <string.h>

#include "context.h"
#include "dependences.h"
#include "runtime.h"
#include "spreading.h"

/* The arguments that GOMP_task and GOMP_taskloop share, and then their own. */
enum { BODY, DATA, COPIER, SIZE, ALIGNMENT };
enum { TASK_FLAGS = 6, TASK_DEPENDENCES = 7, TASKLOOP_FLAGS = 5 };
enum { HAS_DEPEND = 1 << 3, NO_GROUP = 1 << 11, HAS_REDUCTION = 1 << 12, DETACHED = 1 << 13 };

typedef struct {
    /* libgomp takes these for the start of the user's data. They hold a taskloop's bounds and
     * reductions, or a detached task's event. */
    Word mirror[3];
    void (*body)(void *);
    size_t data_offset;
    bool has_bounds;
    Id id, parent, region, group;
    Word barriers;
    unsigned team;
    size_t dependence_count; /* They follow the header. */
} Task;

typedef struct {
    Task task;
    void (*copier)(void *, void *);
    void *data;
    size_t size;
    const Word *dependences;
    bool is_detached;
} Creation;

static Dependence *dependences_of(Task *task) { return (Dependence *)(task + 1); }

static void *data_of(Task *task) { return (char *)task + task->data_offset; }

static size_t header_size(const Task *task) {
    return sizeof(Task) + task->dependence_count * sizeof(Dependence);
}

/* Notes what the task takes from the place that creates it. */
static void place_task(Creation *creation, Word body) {
    Task *task = &creation->task;
    task->body = (void (*)(void *))body;
    task->parent = context.task;
    task->region = context.region;
    task->barriers = context.barriers;
    task->team = context.team;
    task->dependence_count = count_dependences(creation->dependences);
}

static void copy_task(Task *task, const Creation *creation) {
    *task = creation->task;
    task->id = new_id();
    for (size_t i = 0; i < task->dependence_count; i++)
        dependences_of(task)[i] = dependence_at(creation->dependences, i, task->parent);
    if (creation->is_detached && creation->data)
        *(Word *)creation->data = task->mirror[0];
    if (creation->copier)
        creation->copier(data_of(task), creation->data);
    else if (creation->size)
        memcpy(data_of(task), creation->data, creation->size);
    send_on(tag(task->id, START));
}

static void announce_end(Task *task) {
    for (size_t i = 0; i < task->dependence_count; i++)
        fulfil_dependence(dependences_of(task)[i]);
    send_on(tag(task->parent, CHILDREN));
    if (task->group)
        send_on(tag(task->group, GROUP));
    /* A thread may run tasks inside a barrier, after it has sent on its own arrival. */
    send_on(next_barrier());
    send_on(tag(task->region, JOIN));
    forget(tag(task->id, CHILDREN));
}

INLINE void run_with(Task *task, void *data) {
    Context outer = context;
    receive(tag(task->id, START));
    forget(tag(task->id, START));
    context = (Context){
        .region = task->region,
        .task = task->id,
        .inherited_group = task->group,
        .barriers = task->barriers,
        .team = task->team,
    };
    for (size_t i = 0; i < task->dependence_count; i++)
        await_dependence(dependences_of(task)[i]);
    if (task->has_bounds)
        memcpy(data, task->mirror, 2 * sizeof(Word));
    task->body(data);
    announce_end(task);
    context = outer;
    give_way((Word)task->body, LONG);
}

static void run_task(Task *task) { run_with(task, data_of(task)); }

/* Fills in the rest of `creation`, and changes the arguments to put our functions in between. */
static void intercept(Creation *creation, Word arguments[]) {
    Task *task = &creation->task;
    place_task(creation, arguments[BODY]);
    creation->copier = (void (*)(void *, void *))arguments[COPIER];
    creation->data = (void *)arguments[DATA];
    creation->size = arguments[SIZE];

    Word alignment = arguments[ALIGNMENT] > _Alignof(Task) ? arguments[ALIGNMENT] : _Alignof(Task);
    task->data_offset = (header_size(task) + alignment - 1) / alignment * alignment;
    arguments[BODY] = (Word)run_task;
    arguments[DATA] = (Word)creation;
    arguments[COPIER] = (Word)copy_task;
    arguments[SIZE] += task->data_offset;
    arguments[ALIGNMENT] = alignment;
}

void WRAPPER(GOMPZutask)(Word first, ...) {
    ORIGINAL(original);
    ARGUMENTS(arguments, 10);
    Word flags = arguments[TASK_FLAGS];
    Creation creation = {
        .task.group = innermost_group(),
        .dependences = flags & HAS_DEPEND ? (const Word *)arguments[TASK_DEPENDENCES] : NULL,
        .is_detached = flags & DETACHED,
    };
    if (context.region) /* Outside one, a task runs at once on the same thread. */
        intercept(&creation, arguments);
    call_with(original, arguments);
    if (context.region)
        give_way(CALL_SITE, BRIEFLY);
}

void WRAPPER(GOMPZutaskloopZa)(Word first, ...) {
    ORIGINAL(original);
    ARGUMENTS(arguments, 11);
    Word flags = arguments[TASKLOOP_FLAGS];
    Id group = flags & NO_GROUP ? innermost_group() : new_id();
    Creation creation = {.task = {.group = group, .has_bounds = true}};
    if (flags & HAS_REDUCTION)
        creation.task.mirror[2] = ((const Word *)arguments[DATA])[2];
    if (context.region)
        intercept(&creation, arguments);
    call_with(original, arguments);
    if (flags & NO_GROUP) {
        give_way(CALL_SITE, BRIEFLY);
    } else {
        receive_from_tasks(tag(group, GROUP));
        forget(tag(group, GROUP));
    }
}

/* With no device, a `target` construct that has `nowait` or `depend` is a task on the host. */
enum { TARGET_NOWAIT = 1, MAP_BY_VALUE = 13 };

static bool is_host_task(Word flags, Word dependences) {
    bool is_task = flags & TARGET_NOWAIT || dependences;
    return is_task && context.region && can_call_runtime() && !omp_get_num_devices();
}

static void run_target(void **variables) {
    run_with(variables[0], variables + 1);
    free(variables[0]);
}

/* Its header travels as one more mapped variable, before the user's. */
void WRAPPER(GOMPZutargetZuext)(Word first, ...) {
    enum { FUNCTION = 1, COUNT, VARIABLES, SIZES, KINDS, FLAGS, DEPENDENCES };
    ORIGINAL(original);
    ARGUMENTS(arguments, 9);
    if (!is_host_task(arguments[FLAGS], arguments[DEPENDENCES])) {
        call_with(original, arguments);
        return;
    }
    Creation creation = {
        .task.group = innermost_group(),
        .dependences = (const Word *)arguments[DEPENDENCES],
    };
    place_task(&creation, arguments[FUNCTION]);
    Task *task = malloc(header_size(&creation.task));
    if (!task)
        abort(); /* As libgomp is about to. */
    size_t count = arguments[COUNT];
    Word variables[count + 1], sizes[count + 1];
    unsigned short kinds[count + 1];
    variables[0] = (Word)task, sizes[0] = 0, kinds[0] = MAP_BY_VALUE;
    for (size_t i = 0; i < count; i++) {
        variables[i + 1] = ((const Word *)arguments[VARIABLES])[i];
        sizes[i + 1] = ((const Word *)arguments[SIZES])[i];
        kinds[i + 1] = ((const unsigned short *)arguments[KINDS])[i];
    }
    arguments[FUNCTION] = (Word)run_target;
    arguments[COUNT]++;
    arguments[VARIABLES] = (Word)variables;
    arguments[SIZES] = (Word)sizes;
    arguments[KINDS] = (Word)kinds;
    copy_task(task, &creation);
    call_with(original, arguments);
    give_way(CALL_SITE, BRIEFLY);
}

static void do_nothing(void *data) { (void)data; }

/* These move no data on the host, but pass on the order of their dependences. */
#define TRANSFER(name)                                                                        \
    void WRAPPER(name)(Word first, ...) {                                                     \
        ORIGINAL(original);                                                                   \
        ARGUMENTS(arguments, 7);                                                              \
        Word flags = arguments[5], list = arguments[6];                                       \
        if (list && is_host_task(flags, list))                                                \
            GOMP_task(do_nothing, 0, 0, 0, 1, flags & TARGET_NOWAIT, HAS_DEPEND, list, 0, 0); \
        else                                                                                  \
            call_with(original, arguments);                                                   \
    }

TRANSFER(GOMPZutargetZuupdateZuext)
TRANSFER(GOMPZutargetZuenterZuexitZudata)
