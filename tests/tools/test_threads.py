import pytest

pytestmark = pytest.mark.valgrind

RACE = """
    #include <pthread.h>
    static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
    static int counter;
    static void *careful(void *unused) {
        pthread_mutex_lock(&guard);
        counter += 1; //! warning: Race `counter` "writes it here holding `guard`"
        pthread_mutex_unlock(&guard);
        return unused;
    }
    int main(void) {
        pthread_t thread;
        pthread_create(&thread, NULL, careful, NULL);
        counter = 5;  //! warning: Race `counter` "on `counter`: thread 1 writes it here holding no lock"
        pthread_join(thread, NULL);
    }
"""


def test_a_race_marks_both_accesses_each_pointing_at_the_other(check):
    first, second = check(RACE, tool="helgrind").findings
    assert first["related"][0]["line"] == second["line"]
    assert second["related"][0]["line"] == first["line"]


def test_drd_marks_the_one_access_that_it_knows(project):
    project.write("main.c", RACE)
    ((_, line, kind),) = project.run("--tool", "drd", "main.c").marks
    assert kind == "ConflictingAccess"
    assert line in (project.line("main.c", "+= 1"), project.line("main.c", "= 5"))


def test_a_race_on_a_cpp_static_names_it_as_the_source_does(check):
    check(
        tool="helgrind",
        name="main.cpp",
        source="""
        #include <thread>
        namespace stats { static long total2; }
        static void add() {
            stats::total2++; //! warning: Race "on `total2`"
        }
        int main() {
            std::thread a(add), b(add);
            a.join();
            b.join();
        }
        """,
    )


def test_lock_order_and_misuse(check):
    check(
        tool="helgrind",
        source="""
        #include <pthread.h>
        pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
        int main(void) {
            pthread_mutex_lock(&a); //! related: is taken first
            pthread_mutex_lock(&b);
            pthread_mutex_unlock(&b);
            pthread_mutex_unlock(&a);
            pthread_mutex_lock(&b); //! related: still held
            pthread_mutex_lock(&a); //! warning: LockOrder "Takes `a` while holding `b`"
            pthread_mutex_unlock(&a);
            pthread_mutex_unlock(&b);
            pthread_mutex_unlock(&b); //! error: UnlockUnlocked "Unlocks `b`"
        }
        """,
    )


def test_drd_reports_misuse(check):
    check(
        tool="drd",
        source="""
        #include <pthread.h>
        int main(void) {
            pthread_mutex_t lock;
            pthread_mutex_init(&lock, NULL);
            pthread_mutex_unlock(&lock); //! error: MutexErr
        }
        """,
    )


@pytest.mark.parametrize("tool", ["helgrind", "drd"])
def test_correctly_locked_c_is_clean(check, tool):
    check(
        tool=tool,
        source="""
        #include <pthread.h>
        #include <semaphore.h>
        #include <stdio.h>
        #include <stdlib.h>
        static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
        static pthread_barrier_t gate;
        static int counter;
        static void *work(void *unused) {
            for (int i = 0; i < 50; i++) {
                printf("step %d %s %f\\n", i, "of many", 0.5);
                fprintf(stderr, "%d", i);
                puts("line");
                free(malloc(16));
                pthread_mutex_lock(&guard);
                counter++;
                pthread_mutex_unlock(&guard);
            }
            pthread_barrier_wait(&gate);
            pthread_exit(unused);
        }
        int main(void) {
            pthread_t threads[4];
            pthread_barrier_init(&gate, NULL, 4);
            for (int round = 0; round < 2; round++) {
                for (int i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, NULL);
                for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
            }
            return counter != 400;
        }
        """,
    )


@pytest.mark.parametrize("tool", ["helgrind", "drd"])
def test_correctly_locked_cpp_is_clean(check, tool):
    check(
        tool=tool,
        name="main.cpp",
        source="""
        #include <condition_variable>
        #include <iostream>
        #include <memory>
        #include <mutex>
        #include <queue>
        #include <thread>
        #include <vector>
        static int &tally() { static std::vector<int> once(1); return once[0]; }
        int main() {
            std::mutex guard;
            std::condition_variable ready;
            std::queue<int> work;
            auto shared = std::make_shared<int>(1);
            std::vector<std::thread> threads;
            for (int i = 0; i < 3; i++)
                threads.emplace_back([&, shared] {
                    std::unique_lock<std::mutex> lock(guard);
                    ready.wait(lock, [&] { return !work.empty(); });
                    tally() += work.front() * *shared;
                    std::cout << work.front() << std::endl;
                    work.pop();
                });
            for (int i = 0; i < 3; i++) {
                { std::lock_guard<std::mutex> lock(guard); work.push(i); }
                ready.notify_one();
            }
            for (auto &thread : threads) thread.join();
            return tally() != 3;
        }
        """,
    )


def test_what_the_language_orders_is_no_race(check):
    check(
        tool="helgrind",
        name="main.cpp",
        source="""
        #include <memory>
        #include <mutex>
        #include <thread>
        #include <vector>
        static std::once_flag once;
        static int size;
        static int look() {
            static std::vector<int> table{1, 2, 3};
            std::call_once(once, [] { size = 2; });
            static int calls; calls++; //! warning: Race
            return table[size];
        }
        int main() {
            auto shared = std::make_shared<int>(3);
            std::thread a([shared] { return *shared + look(); }), b(look);
            shared.reset();
            a.join();
            b.join();
        }
        """,
    )


def test_drd_takes_reads_of_a_local_static_for_a_race_only_if_it_is_written_again(check):
    check(
        tool="drd",
        name="main.cpp",
        source="""
        #include <thread>
        static int compute() { return 4; }
        static void raise(int &number) { if (number < 5) number = 5; } //! warning: ConflictingAccess
        static int settled(int extra) {
            static int n = compute();
            return n + extra;
        }
        static int written() {
            static int n = compute();
            if (n < 5) n = 5; //! warning: ConflictingAccess
            return n;         //! warning: ConflictingAccess
        }
        static int lent() {
            static int n = compute();
            raise(n);
            return n;         //! warning: ConflictingAccess
        }
        static void all() { settled(1), written(), lent(); }
        int main() {
            std::thread a(all), b(all);
            a.join();
            b.join();
        }
        """,
    )


def test_a_deadlock_is_called_one(check):
    check(
        tool="helgrind",
        flags=["--timeout", "8"],
        source="""
        #include <pthread.h>
        pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
        pthread_barrier_t both;
        static void *other(void *unused) {
            pthread_mutex_lock(&b);
            pthread_barrier_wait(&both);
            pthread_mutex_lock(&a); //! error: Misc "probably deadlocked"
        }
        int main(void) {
            pthread_t thread;
            pthread_barrier_init(&both, NULL, 2);
            pthread_create(&thread, NULL, other, NULL);
            pthread_mutex_lock(&a);
            pthread_barrier_wait(&both);
            pthread_mutex_lock(&b); //! error: Misc "probably deadlocked"
        }
        """,
    )


def test_a_deadlock_beside_a_thread_that_spins(project):
    project.write(
        "main.c",
        """
        #include <pthread.h>
        pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
        pthread_barrier_t both;
        #define TAKE(x, y) pthread_mutex_lock(&x); pthread_barrier_wait(&both); pthread_mutex_lock(&y)
        static void *one(void *unused) { TAKE(a, b); }
        static void *other(void *unused) { TAKE(b, a); }
        int main(void) {
            pthread_t thread;
            pthread_barrier_init(&both, NULL, 2);
            pthread_create(&thread, NULL, one, NULL);
            pthread_create(&thread, NULL, other, NULL);
            for (;;) {}
        }
        """,
    )
    ran = project.run("--tool", "helgrind", "--timeout", "8", "main.c")
    assert [f["line"] for f in ran.findings if "deadlocked" in f["message"]] == [5, 6]


def test_a_wait_for_a_slow_thread_is_no_deadlock(project):
    project.write(
        "main.c",
        """
        #include <pthread.h>
        pthread_mutex_t a = PTHREAD_MUTEX_INITIALIZER, b = PTHREAD_MUTEX_INITIALIZER;
        static void *other(void *unused) {
            pthread_mutex_lock(&b);
            pthread_mutex_lock(&a);
        }
        int main(void) {
            pthread_t thread;
            pthread_mutex_lock(&a);
            pthread_create(&thread, NULL, other, NULL);
            for (volatile long i = 0; i < 1L << 50; i++) {}
            pthread_mutex_unlock(&a);
        }
        """,
    )
    ran = project.run("--tool", "helgrind", "--timeout", "8", "main.c")
    assert sorted(each["message"] for each in ran.findings) == [
        "Was still running here at the time limit",
        "Was still waiting here at the time limit",
    ]


def test_signalling_while_another_thread_holds_the_mutex_is_correct(project):
    project.write(
        "main.c",
        """
        #include <pthread.h>
        #include <semaphore.h>
        static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
        static sem_t started;
        static void *waiter(void *nothing) {
            pthread_mutex_lock(&lock);
            sem_post(&started);
            pthread_cond_wait(&changed, &lock);
            pthread_mutex_unlock(&lock);
            return nothing;
        }
        static void *signaller(void *nothing) {
            pthread_cond_signal(&changed);
            return nothing;
        }
        int main(void) {
            pthread_t first, second;
            sem_init(&started, 0, 0);
            pthread_create(&first, 0, waiter, 0);
            sem_wait(&started);
            pthread_mutex_lock(&lock);
            pthread_create(&second, 0, signaller, 0);
            pthread_join(second, 0);
            pthread_mutex_unlock(&lock);
            pthread_join(first, 0);
        }
        """,
    )
    ran = project.run("--tool", "helgrind", "main.c", "--keep-reports", "kept")
    assert any("not held by calling" in log.read_text() for log in project.root.glob("kept/*.log"))
    assert ran.findings == []
