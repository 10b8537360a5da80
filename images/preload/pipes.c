/* Makes a shell's pipeline fail when the experiment has crashed before its last program.
 *
 * `set -o pipefail` would also fail `seq 1000000 | head -n 1` and `grep x log | wc -l`, and sh may not
 * have it. So this file watches how the shell connects its children. When the last program of a pipeline
 * succeeds after an earlier one crashed, the shell is told the crash's exit status in its place.
 */
#include "shell.h"
#include <sys/resource.h>

typedef struct {
    pid_t pid, reader; /* a writer, and the process that reads its pipe */
    Ending ending;
} Writer;

#define MOST_WRITERS 256
static Writer writers[MOST_WRITERS];

/* A shell makes a pipe, forks its writer, and forks its reader while it still holds the reading end. */
typedef struct {
    int end;
    ino_t inode;
    pid_t writer;
} Pipe;

static Pipe fresh, unread;
static bool is_shell; /* xargs counts as one, since it too fails in the name of its children */

__attribute__((constructor)) static void recognise_shell(void) { QUIETLY(is_shell = is_named(" bash dash sh xargs ")); }

static ino_t inode_of(int file) {
    struct stat status;
    return syscall(SYS_fstat, file, &status) ? 0 : status.st_ino;
}

static bool is_open(Pipe pipe) { return pipe.inode && inode_of(pipe.end) == pipe.inode; }

WRAPPER int pipe(int ends[2]) {
    int failed = REAL(pipe)(ends);
    if (is_shell && !failed) fresh = (Pipe){ends[0], inode_of(ends[0]), 0};
    return failed;
}

static Writer *writer_with(pid_t pid) {
    for (Writer *writer = writers; writer < writers + MOST_WRITERS; writer++)
        if (writer->pid == pid) return writer;
    return NULL;
}

static void connect_child(pid_t child) {
    Writer *slot = is_open(unread) ? writer_with(0) : NULL;
    if (slot) *slot = (Writer){.pid = unread.writer, .reader = child};
    unread = is_open(fresh) ? (Pipe){fresh.end, fresh.inode, child} : (Pipe){0};
    fresh = (Pipe){0};
}

WRAPPER pid_t fork(void) {
    pid_t child = REAL(fork)();
    if (is_shell && child > 0) QUIETLY(connect_child(child); child_started(child));
    if (is_shell && !child) {
        memset(writers, 0, sizeof writers);
        fresh = unread = (Pipe){0};
        forget_crashes();
    }
    return child;
}

/* A writer that still has its output is running on after its reader, which did not need the rest. */
bool has_closed_output(pid_t pid) {
    char path[40], first;
    snprintf(path, sizeof path, "/proc/%d/fd/1", pid);
    return readlink(path, &first, 1) < 0;
}

/* The nearest crash in the pipeline that ends in `reader`. The pipeline is then forgotten. */
static Ending crash_before(pid_t reader, bool may_wait, bool feeds_experiment) {
    for (Writer *writer = writers; writer < writers + MOST_WRITERS; writer++) {
        if (!writer->pid || writer->reader != reader) continue;
        Writer own = *writer;
        *writer = (Writer){.pid = own.ending.pid ? 0 : own.pid}; /* it stays until the shell reaps it */
        if (!own.ending.pid && (may_wait || has_closed_output(own.pid))) own.ending = ending_of(own.pid);
        Ending earlier = crash_before(own.pid, may_wait, feeds_experiment || may_be_experiment(own.ending));
        return is_crash(own.ending) || (feeds_experiment && starves_reader(own.ending)) ? own.ending : earlier;
    }
    return (Ending){0};
}

/* The status that the shell is to see in place of a child's own, or 0. */
static int status_for_shell(pid_t child) {
    Ending ending = ending_of(child);
    Writer *writer = writer_with(child);
    if (writer) {
        *writer = writer->reader ? (Writer){child, writer->reader, ending} : (Writer){0};
        return 0;
    }
    /* Bash waits for all of a pipeline in the foreground anyway. */
    Ending crash = crash_before(child, is_in_foreground(child), may_be_experiment(ending));
    if (is_in_foreground(child) && only_asks()) crash = (Ending){0};
    command_ended(child, is_crash(ending) ? ending : crash, unread.writer == child); /* the shell itself read that pipe */
    if (!crash.code || ending.code) return 0;
    dprintf(2, "mlperf: %s failed with exit code %d before a pipe, so its pipeline fails. " ADVICE, crash.name,
            crash.code);
    return crash.code << 8;
}

WRAPPER pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    if (!is_shell || wanted != -1 || !status) return REAL(wait4)(wanted, status, options, usage);
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, options | WEXITED | WNOWAIT)) return -1;
    if (!info.si_pid) return 0;
    int replacement = 0;
    if (info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED)
        QUIETLY(replacement = status_for_shell(info.si_pid); child_reaped(info.si_pid));
    pid_t child = REAL(wait4)(info.si_pid, status, options, usage);
    if (replacement) *status = replacement;
    return child;
}

WRAPPER pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }

/* `find -exec ... ;` takes a program's exit code as a mere answer, and would succeed after any crash. */
static Ending under_find;

__attribute__((destructor)) static void fail_find(void) {
    if (!under_find.code) return;
    dprintf(2, "mlperf: %s failed with exit code %d, so the find that started it fails. " ADVICE, under_find.name,
            under_find.code);
    exit_as(under_find.name);
    _exit(under_find.code);
}

static void watch_for_find(pid_t child) {
    Ending ending = ending_of(child);
    if (is_crash(ending)) under_find = ending;
}

WRAPPER pid_t waitpid(pid_t wanted, int *status, int options) {
    if (wanted > 0 && !options && program_is_among(" find ")) QUIETLY(watch_for_find(wanted));
    return is_shell ? wait4(wanted, status, options, NULL) : REAL(waitpid)(wanted, status, options);
}
