/* Makes a shell's pipeline fail when a program before its last one has crashed.
 *
 * `set -o pipefail` would also fail `seq 1000000 | head -n 1` and `grep x log | wc -l`, and sh may not
 * have it. So this file watches how the shell connects its children. When the last program of a pipeline
 * succeeds after an earlier one crashed, the shell is told the crash's exit status in its place.
 */
#include "preload.h"
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* Exit code 1 from these is an answer: nothing matched, the files differ, the condition is false. */
#define QUESTIONS " grep egrep fgrep zgrep rg diff cmp test [ expr which pgrep "
#define SHELL_QUESTIONS " [ [[ (( test read let type command "
/* These fail when there is nothing to list, as in `ls *.pt | wc -l`. */
#define LISTERS " ls find du "
#define NOT_FOUND 127

/* A process takes one of these names as it exits, and its parent reads the name before reaping it. */
#define CUT_OFF "mlperf:cut-off"
#define ANSWERED "mlperf:answered"

typedef struct {
    pid_t pid, reader; /* a writer, and the process that reads its pipe */
    bool ended;
    int crash; /* the wait status of its own crash or of one further up the pipeline, or 0 */
    char culprit[16];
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
static bool is_shell, was_cut_off, last_child_answered;

__attribute__((constructor)) static void recognise_shell(void) {
    char path[PATH_MAX] = "";
    QUIETLY(if (readlink("/proc/self/exe", path, sizeof path - 1) > 0)
                is_shell = is_among(strrchr(path, '/') + 1, " bash dash sh "));
}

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
    if (is_shell && child > 0) QUIETLY(connect_child(child));
    if (is_shell && !child) {
        memset(writers, 0, sizeof writers);
        fresh = unread = (Pipe){0};
        last_child_answered = false;
    }
    return child;
}

typedef struct {
    int status; /* as wait gives it */
    char name[16];
} Ending;

/* Waits for a child to end, and leaves it for the shell to reap. */
static Ending ending_of(pid_t child) {
    Ending ending = {0};
    siginfo_t info = {0};
    while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) && errno == EINTR) continue;
    ending.status = info.si_code == CLD_EXITED ? info.si_status << 8 : info.si_status;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", child);
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(file, ending.name, sizeof ending.name);
    if (length > 0) ending.name[length - 1] = 0;
    close(file);
    return ending;
}

static int exit_code(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status); }

static bool is_answer(const Ending *ending) {
    int code = exit_code(ending->status);
    return (code == 1 && (is_among(ending->name, QUESTIONS) || !strcmp(ending->name, ANSWERED))) ||
           ((code == 1 || code == 2) && is_among(ending->name, LISTERS));
}

static bool is_crash(const Ending *ending) {
    return ending->status && exit_code(ending->status) != 128 + SIGPIPE && strcmp(ending->name, CUT_OFF) &&
           !is_answer(ending);
}

static void record(Writer *writer, const Ending *ending) {
    writer->ended = true;
    if (is_crash(ending)) {
        writer->crash = ending->status;
        memcpy(writer->culprit, ending->name, sizeof writer->culprit);
    }
}

/* A writer that still has its output is running on after its reader, which did not need the rest. */
static bool has_closed_output(pid_t pid) {
    char path[40], first;
    snprintf(path, sizeof path, "/proc/%d/fd/1", pid);
    return readlink(path, &first, 1) < 0;
}

/* The nearest crash in the pipeline that ends in `reader`. The pipeline is then forgotten. */
static Writer crash_before(pid_t reader) {
    for (Writer *writer = writers; writer < writers + MOST_WRITERS; writer++) {
        if (!writer->pid || writer->reader != reader) continue;
        if (!writer->ended && has_closed_output(writer->pid)) {
            Ending ending = ending_of(writer->pid);
            record(writer, &ending);
        }
        Writer own = *writer;
        *writer = (Writer){0};
        Writer earlier = crash_before(own.pid);
        return own.crash ? own : earlier;
    }
    return (Writer){0};
}

/* The status that the shell is to see in place of a child's own, or 0. */
static int status_for_shell(pid_t child) {
    Ending ending = ending_of(child);
    last_child_answered = is_answer(&ending);
    Writer *writer = writer_with(child);
    if (writer) {
        record(writer, &ending);
        return 0;
    }
    Writer failed = crash_before(child);
    int code = exit_code(failed.crash);
    /* `nvidia-smi -L | wc -l` rightly counts 0 where that program is missing. */
    if (!code || ending.status || (code == NOT_FOUND && !strcmp(ending.name, "wc"))) return 0;
    dprintf(2, "mlperf: %s failed with exit code %d before a pipe, so its pipeline fails.\n", failed.culprit, code);
    return code << 8;
}

WRAPPER pid_t wait4(pid_t wanted, int *status, int options, struct rusage *usage) {
    if (!is_shell || wanted != -1 || !status) return REAL(wait4)(wanted, status, options, usage);
    siginfo_t info = {0};
    if (waitid(P_ALL, 0, &info, options | WEXITED | WNOWAIT)) return -1;
    if (!info.si_pid) return 0;
    int replacement = 0;
    if (info.si_code == CLD_EXITED || info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED)
        QUIETLY(replacement = status_for_shell(info.si_pid));
    pid_t child = REAL(wait4)(info.si_pid, status, options, usage);
    if (replacement) *status = replacement;
    return child;
}

WRAPPER pid_t wait3(int *status, int options, struct rusage *usage) { return wait4(-1, status, options, usage); }

WRAPPER pid_t waitpid(pid_t wanted, int *status, int options) {
    return is_shell ? wait4(wanted, status, options, NULL) : REAL(waitpid)(wanted, status, options);
}

/* Python and R survive SIGPIPE, and then exit with the same code as for a crash. */
WRAPPER ssize_t write(int file, const void *bytes, size_t count) {
    ssize_t written = REAL(write)(file, bytes, count);
    if (written < 0 && errno == EPIPE && file == STDOUT_FILENO) was_cut_off = true;
    return written;
}

/* A loop such as `for f in *; do [ -s $f ] && echo $f; done | sort` ends with its last test's answer. */
static bool shell_ends_with_answer(void) {
    char **command = dlsym(RTLD_DEFAULT, "the_printed_command_except_trap"), word[16] = ""; /* $BASH_COMMAND */
    if (command && *command) snprintf(word, sizeof word, "%.*s", (int)strcspn(*command, " "), *command);
    return is_among(word, SHELL_QUESTIONS) || (last_child_answered && strcmp(word, "exit"));
}

__attribute__((destructor)) static void explain_exit(void) {
    struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
    if (was_cut_off || (poll(&output, 1, 0) > 0 && output.revents & POLLERR))
        prctl(PR_SET_NAME, CUT_OFF);
    else if (is_shell && shell_ends_with_answer())
        prctl(PR_SET_NAME, ANSWERED);
}
