/* A clock that is shifted and sped up, or scripted: it then starts at a set time, and moves by one tick at each reading.
 * A clock that stood still would end many a script in a division by zero, or never end it. */
#include "conditions.h"
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/times.h>

#define UPTIME (1000 * SECOND)

THREAD_LOCAL struct elapsed so_far;

struct elapsed *elapsed(void) { return &so_far; }

static int64_t as_count(const struct timespec *time) {
    return time->tv_sec > INT64_MAX / SECOND / 2 ? INT64_MAX / 2 : time->tv_sec * SECOND + time->tv_nsec;
}

static struct timespec as_time(int64_t count) { return (struct timespec){count / SECOND, count % SECOND}; }

static bool is_wall(clockid_t clock) { return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE; }

static int64_t *counter(clockid_t clock) { return is_wall(clock) ? &so_far.wall : &so_far.monotonic; }

static int64_t real(clockid_t clock) {
    struct timespec now = {0};
    REAL(clock_gettime)(clock, &now);
    return as_count(&now);
}

/* What a clock that runs `clock_pace` times as fast has gained, since `clock_start` if it is no CPU's. */
static int64_t gained(clockid_t clock) {
    const struct conditions *set = conditions();
    if (set->clock_pace <= 1) return 0;
    bool is_cpu = clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID || clock == CLOCK_THREAD_CPUTIME_ID;
    int64_t passed = is_cpu ? real(clock) : real(CLOCK_REALTIME) - set->clock_start * SECOND;
    return passed > 0 ? passed * (set->clock_pace - 1) : 0;
}

static int64_t shown(clockid_t clock) {
    const struct conditions *set = conditions();
    if (set->clock_tick) return (is_wall(clock) ? set->clock_start * SECOND : UPTIME) + *counter(clock);
    return real(clock) + gained(clock) + (is_wall(clock) ? set->clock_shift * SECOND : 0);
}

static struct timespec reading(clockid_t clock) {
    *counter(clock) += conditions()->clock_tick;
    return as_time(shown(clock));
}

void pause_for(int64_t nanoseconds) {
    struct timespec length = as_time(nanoseconds);
    QUIETLY(REAL(nanosleep)(&length, NULL));
}

/* The usual library makes up the reading that R seeds itself with. A recipe of version 1 does not load it. */
__attribute__((weak)) WRAPPER bool mlperf_seeds_r(const void *caller, struct timespec *now);

WRAPPER int clock_gettime(clockid_t clock, struct timespec *now) {
    if (mlperf_seeds_r && mlperf_seeds_r(CALLER, now)) return 0;
    int failed = REAL(clock_gettime)(clock, now);
    if (!failed) *now = reading(clock);
    return failed;
}

WRAPPER time_t time(time_t *copy) {
    time_t now = reading(CLOCK_REALTIME).tv_sec;
    return copy ? *copy = now : now;
}

/* The type of the second argument depends on the version of glibc, so C knows this by another name. */
WRAPPER int time_of_day(struct timeval *now, struct timezone *zone) __asm__("gettimeofday");
int time_of_day(struct timeval *now, struct timezone *zone) {
    struct timespec read = reading(CLOCK_REALTIME);
    if (now) *now = (struct timeval){read.tv_sec, read.tv_nsec / 1000};
    if (zone) *zone = (struct timezone){0};
    return 0;
}

WRAPPER int timespec_get(struct timespec *now, int base) {
    if (base != TIME_UTC) return 0;
    *now = reading(CLOCK_REALTIME);
    return base;
}

/* CPU time is a clock too: R's system.time reads it, and caret stores that in each model. */

static int64_t in_units(int64_t count, int64_t unit) {
    const struct conditions *set = conditions();
    if (!set->clock_tick) return set->clock_pace > 1 ? count * set->clock_pace : count;
    return (so_far.monotonic += set->clock_tick) / unit;
}

static struct timeval used(struct timeval time) {
    int64_t count = in_units(time.tv_sec * 1000000 + time.tv_usec, 1000);
    return (struct timeval){count / 1000000, count % 1000000};
}

WRAPPER int getrusage(__rusage_who_t who, struct rusage *usage) {
    int failed = REAL(getrusage)(who, usage);
    if (!failed) usage->ru_utime = used(usage->ru_utime), usage->ru_stime = used(usage->ru_stime);
    return failed;
}

WRAPPER clock_t clock(void) { return in_units(REAL(clock)(), SECOND / CLOCKS_PER_SEC); }

WRAPPER clock_t times(struct tms *spent) {
    const int64_t tick = 10 * MILLISECOND; /* on both platforms */
    clock_t now = REAL(times)(spent);
    if (spent)
        *spent = (struct tms){in_units(spent->tms_utime, tick), in_units(spent->tms_stime, tick),
                              in_units(spent->tms_cutime, tick), in_units(spent->tms_cstime, tick)};
    return in_units(now, tick);
}

/* Waits take as long as the program means them to, and a scripted clock then shows that they have passed. */

static int64_t time_left(clockid_t clock, const struct timespec *deadline) {
    int64_t left = as_count(deadline) - shown(clock);
    return left > 0 ? left : 0;
}

static int slept(int failed, int64_t length) {
    if (!failed) so_far.wall += length, so_far.monotonic += length;
    return failed;
}

WRAPPER int nanosleep(const struct timespec *length, struct timespec *rest) {
    int64_t asked = length ? as_count(length) : 0;
    return slept(REAL(nanosleep)(length, rest), asked);
}

WRAPPER int clock_nanosleep(clockid_t clock, int flags, const struct timespec *asked, struct timespec *rest) {
    if (!asked) return EFAULT;
    int64_t left = flags & TIMER_ABSTIME ? time_left(clock, asked) : as_count(asked);
    struct timespec length = as_time(left);
    return slept(REAL(clock_nanosleep)(clock, 0, &length, flags & TIMER_ABSTIME ? NULL : rest), left);
}

/* `call` waits until `until`, and `expired` says of its `result` whether it timed out. */
#define WAIT(clock, deadline, call, expired)                                                            \
    int64_t left = time_left(clock, deadline);                                                          \
    struct timespec until = as_time(real(clock) + left);                                                \
    int result = call;                                                                                  \
    if (expired) *counter(clock) += left;                                                               \
    return result

/* Older versions of glibc lack these two, and no program that calls them runs there. */
int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const struct timespec *);
int sem_clockwait(sem_t *, clockid_t, const struct timespec *);

WRAPPER int pthread_cond_clockwait(pthread_cond_t *event, pthread_mutex_t *lock, clockid_t clock,
                                   const struct timespec *deadline) {
    WAIT(clock, deadline, THREADING(pthread_cond_clockwait)(event, lock, clock, &until), result == ETIMEDOUT);
}

WRAPPER int pthread_cond_timedwait(pthread_cond_t *event, pthread_mutex_t *lock, const struct timespec *deadline) {
    /* On x86-64, dlsym may give an older function of this name, which takes another kind of event. */
    static __typeof__(&pthread_cond_timedwait) wait;
    if (!wait) wait = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2") ?: THREADING(pthread_cond_timedwait);
    /* An event does not tell which clock it uses, but no machine has been up for thirty years. */
    clockid_t clock = deadline->tv_sec > 1000000000 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    WAIT(clock, deadline, wait(event, lock, &until), result == ETIMEDOUT);
}

WRAPPER int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline) {
    WAIT(clock, deadline, THREADING(sem_clockwait)(semaphore, clock, &until), result && errno == ETIMEDOUT);
}

WRAPPER int sem_timedwait(sem_t *semaphore, const struct timespec *deadline) {
    WAIT(CLOCK_REALTIME, deadline, THREADING(sem_timedwait)(semaphore, &until), result && errno == ETIMEDOUT);
}

WRAPPER int pthread_mutex_timedlock(pthread_mutex_t *lock, const struct timespec *deadline) {
    WAIT(CLOCK_REALTIME, deadline, THREADING(pthread_mutex_timedlock)(lock, &until), result == ETIMEDOUT);
}

WRAPPER int poll(struct pollfd *files, nfds_t count, int milliseconds) {
    return slept(REAL(poll)(files, count, milliseconds), milliseconds * MILLISECOND);
}

WRAPPER int epoll_wait(int set, struct epoll_event *events, int most, int milliseconds) {
    return slept(REAL(epoll_wait)(set, events, most, milliseconds), milliseconds * MILLISECOND);
}

WRAPPER int select(int count, fd_set *readable, fd_set *writable, fd_set *broken, struct timeval *longest) {
    int64_t asked = longest ? as_count(&(struct timespec){longest->tv_sec, longest->tv_usec * 1000}) : 0;
    return slept(REAL(select)(count, readable, writable, broken, longest), asked);
}
