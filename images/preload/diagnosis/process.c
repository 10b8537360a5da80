/* Reads the conditions, and gives a step other process ids, fixed addresses or a single core. */
#include "conditions.h"
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/wait.h>

#define FIRST_PROCESS "MLPERF_FIRST_PROCESS"
#define FIRST_FREE_PID 32
#define BLOCK ((size_t)1 << 20)

const struct conditions *conditions(void) {
    static struct conditions set;
    static bool is_read;
    if (!__atomic_load_n(&is_read, __ATOMIC_ACQUIRE)) {
        QUIETLY({
            int file = KERNEL(openat, AT_FDCWD, "/job/conditions", O_RDONLY | O_CLOEXEC);
            KERNEL(read, file, &set, sizeof set);
            KERNEL(close, file);
        });
        __atomic_store_n(&is_read, true, __ATOMIC_RELEASE);
    }
    return &set;
}

/* The variable is not really set, since a script that logs its variables would then seem to follow addresses.
 * This calls no dlsym, because allocators ask for variables as they start. */
WRAPPER char *getenv(const char *name) {
    if (!strcmp(name, "PYTHONMALLOC") && conditions()->other_allocator) return "malloc";
    size_t length = strlen(name);
    for (char **entry = environ; entry && *entry; entry++)
        if (!strncmp(*entry, name, length) && (*entry)[length] == '=') return *entry + length + 1;
    return NULL;
}

/* Not `fork`, which the main library counts in order to give each process its own entropy. */
static pid_t copy_process(void) { return KERNEL(clone, SIGCHLD, 0, 0, 0, 0); }

static pid_t use_pid(void) {
    pid_t child = copy_process();
    if (!child) KERNEL(exit_group, 0);
    if (child > 0) KERNEL(wait4, child, NULL, 0, NULL);
    return child;
}

/* Tells the host something, in the step's log. */
static void tell(const char *line) { KERNEL(write, STDERR_FILENO, line, strlen(line)); }

/* The step goes on in a child, whose ending this process passes on. */
static void go_on_in_child(void) {
    pid_t child = copy_process();
    if (child <= 0) return;
    int status = 0;
    while (KERNEL(wait4, -1, &status, 0, NULL) != child && errno != ECHILD) continue;
    if (use_pid() <= child + 2) tell("\nmlperf: at most one more thread or process was started\n");
    KERNEL(exit_group, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

__attribute__((constructor)) static void start_step(void) {
    const struct conditions *set = conditions();
    if (!getenv(FIRST_PROCESS)) return;
    unsetenv(FIRST_PROCESS);
    if (set->fixed_addresses && personality(ADDR_NO_RANDOMIZE) >= 0) tell("mlperf: memory addresses are fixed\n");
    if (set->in_turn) {
        cpu_set_t core;
        unsigned here = 0;
        KERNEL(getcpu, &here);
        CPU_ZERO(&core);
        CPU_SET(here, &core);
        KERNEL(sched_setaffinity, 0, sizeof core, &core);
    }
    /* Docker's own threads use up a varying few, so the step's first id is set, and not only moved. */
    if (set->pids)
        for (pid_t used = 1; used > 0 && used < FIRST_FREE_PID + set->pids;) used = use_pid();
    if (set->pids || set->in_turn) go_on_in_child();
}

/* The seccomp filters of Docker and the sandbox refuse that personality. Python takes its objects' memory from
 * mmap, so this still keeps most of them in place. */
static void *placed(void *wanted, size_t length, int flags) {
    static uintptr_t next = (uintptr_t)1 << 37;
    if (wanted || !(flags & MAP_ANONYMOUS) || !conditions()->fixed_addresses) return wanted;
    return (void *)__atomic_fetch_add(&next, (length + BLOCK - 1) & ~(BLOCK - 1), __ATOMIC_RELAXED);
}

#define MAP(name)                                                                                       \
    WRAPPER void *name(void *wanted, size_t length, int protection, int flags, int file, off_t offset) { \
        return REAL(name)(placed(wanted, length, flags), length, protection, flags, file, offset);      \
    }
MAP(mmap)
MAP(mmap64)
