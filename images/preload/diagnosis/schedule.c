/* Changes the order in which threads and processes get to work. */
#include "conditions.h"
#include <pthread.h>
#include <semaphore.h>

/* Only the first few are held up, so that a program that starts thousands stays fast. */
#define MOST_STARTS 64
#define MOST_SIGNALS 4

static int starts;
THREAD_LOCAL int signals_left;

/* The real clock's last digits serve as chance, since the run's entropy is pinned and must stay untouched. */
static void dawdle(void) {
    struct timespec now;
    REAL(clock_gettime)(CLOCK_MONOTONIC, &now);
    pause_for(((uint64_t)now.tv_nsec * 2654435761u >> 8) % (20 * MILLISECOND));
}

static bool is_early(void) { return __atomic_fetch_add(&starts, 1, __ATOMIC_RELAXED) < MOST_STARTS; }

static void in_child(bool early) {
    if (!early || !conditions()->jitter) return;
    signals_left = MOST_SIGNALS;
    dawdle();
}

static void in_parent(bool early) {
    if (early && conditions()->in_turn) pause_for(50 * MILLISECOND);
}

struct start {
    void *(*function)(void *);
    void *argument;
    struct elapsed clocks;
    bool early;
};

static void *begin(void *given) {
    struct start start = *(struct start *)given;
    free(given);
    *elapsed() = start.clocks;
    in_child(start.early);
    return start.function(start.argument);
}

WRAPPER int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                           void *argument) {
    struct start *start = malloc(sizeof *start);
    if (!start) return EAGAIN;
    bool early = is_early();
    *start = (struct start){function, argument, *elapsed(), early};
    int failed = THREADING(pthread_create)(thread, attributes, begin, start);
    if (failed) free(start);
    else in_parent(early);
    return failed;
}

WRAPPER pid_t fork(void) {
    bool early = is_early();
    pid_t child = REAL(fork)();
    (child ? in_parent : in_child)(early);
    return child;
}

/* Python waits until a new thread signals that it has started, so a late start alone would change no order. */
WRAPPER int sem_post(sem_t *semaphore) {
    int failed = THREADING(sem_post)(semaphore);
    if (signals_left > 0) signals_left--, dawdle();
    return failed;
}
