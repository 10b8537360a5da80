/* Seeds the generators of bash and R, which ask for no entropy but mix the time with their process id. */
#include "pins.h"
#include <time.h>

/* How a variable begins in every bash since version 4. */
typedef struct Variable {
    char *name, *value, *exported;
    struct Variable *(*get)(struct Variable *), *(*assign)(struct Variable *, char *value, intmax_t index, char *key);
} Variable;

static struct {
    Variable *(*find_variable)(const char *name);
    char **command;
    int *is_subshell;
} bash;

static void seed_bash(void) {
    Variable *random = bash.find_variable("RANDOM");
    uint32_t seed;
    char text[16];
    if (!random || !random->assign || !draw(&seed, sizeof seed)) return;
    sprintf(text, "%u", seed >> 1);
    random->assign(random, text, -1, NULL);
}

/* Bash asks for its process group as it starts, just after it has made its variables. */
WRAPPER pid_t getpgrp(void) {
    static bool has_looked;
    if (!has_looked && pins() && is_named(" bash sh ")) {
        bash.command = dlsym(RTLD_DEFAULT, "the_printed_command");
        bash.is_subshell = dlsym(RTLD_DEFAULT, "subshell_environment");
        bash.find_variable = bash.is_subshell ? dlsym(RTLD_DEFAULT, "find_variable") : NULL;
        if (bash.find_variable) seed_bash();
    }
    has_looked = true;
    return KERNEL(getpgid, 0);
}

/* A subshell seeds itself again, unless RANDOM was assigned when it already knew itself to be one. */
void seed_subshell(void) {
    if (!bash.find_variable) return;
    int was = *bash.is_subshell;
    *bash.is_subshell = 1;
    seed_bash();
    *bash.is_subshell = was;
}

const char *bash_command(void) { return bash.command ? *bash.command : NULL; }

THREAD_LOCAL const char *asked_for_pid;

WRAPPER pid_t getpid(void) {
    asked_for_pid = CALLER;
    return KERNEL(getpid);
}

/* R's TimeToSeed cannot be wrapped. It is the one place where R reads the clock a few instructions after its
 * process id, and it returns seconds ^ nanoseconds << 16 ^ pid << 16. That one reading is therefore made up.
 * A library that wraps the clock ahead of this one asks here first, since it hides the caller. */
WRAPPER bool mlperf_seeds_r(const void *caller, struct timespec *now) {
    uint32_t seed;
    if ((uintptr_t)caller - (uintptr_t)asked_for_pid > 32 || strcmp(library_at(caller), "libR.so") ||
        !draw(&seed, sizeof seed))
        return false;
    *now = (struct timespec){seed ^ (uint32_t)KERNEL(getpid) << 16, 0};
    return true;
}

WRAPPER int clock_gettime(clockid_t clock, struct timespec *now) {
    return mlperf_seeds_r(CALLER, now) ? 0 : REAL(clock_gettime)(clock, now);
}
