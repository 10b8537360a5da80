/* Makes a bash script exit with the code of a crash that it went on from without handling it.
 *
 * Bash knows best what is handled: it runs an ERR trap exactly where `set -e` would stop. So every script
 * starts with such a trap, which calls in here by opening /dev/null under a name of its own. The script
 * runs as it always would, and only its exit code changes. This uses symbols that bash exports for its
 * loadable builtins, since sh and a shell with a cleared environment read no start-up file.
 */
#include "shell.h"
#include <stdlib.h>
#include <strings.h>
#include <sys/mman.h>

#define AFTER_FAILURE "/job/../dev/null"
#define BEFORE_NEXT_COMMAND "/job/../dev/./null"
#define BY_US 2 /* to bash, as true as the 1 of `set -E` */

static struct {
    char **command, **argument; /* $BASH_COMMAND, and what followed -c */
    pid_t *newest_job;          /* $! */
    int *traps_in_functions;    /* set -E */
    void (*set_error_trap)(const char *), (*set_debug_trap)(const char *);
    int (*decode_signal)(const char *, int), (*signal_is_trapped)(int);
    char *(*variable)(const char *);
} bash;
static bool is_bash, is_subshell, has_forked, has_own_trap;
static char first_folder[PATH_MAX];

static Ending recent; /* the crash of the newest command, which the script may yet handle */
static char recent_command[256];
static Ending unhandled;     /* the next command may still look at its $? */
static Ending ignored;       /* nothing can excuse it any more */
static Ending in_background; /* it counts unless the script waits for it by its id */
static bool waits_by_id;
static bool is_returned; /* `return $?` hands a crash to the function's caller */

/* The children that have yet to be reaped. As process 1, bash also reaps orphans, which are not among them. */
typedef struct {
    pid_t pid;
    bool is_job, was_stopped;
} Child;

#define MOST_CHILDREN 1024
static Child children[MOST_CHILDREN];

__attribute__((constructor)) static void recognise_bash(void) {
#define FIND(field, symbol) (bash.field = dlsym(RTLD_DEFAULT, symbol))
    if (is_named(" bash sh "))
        QUIETLY(is_bash = FIND(command, "the_printed_command_except_trap") &&
                          FIND(argument, "command_execution_string") && FIND(newest_job, "last_asynchronous_pid") &&
                          FIND(traps_in_functions, "error_trace_mode") && FIND(set_error_trap, "set_error_trap") &&
                          FIND(set_debug_trap, "set_debug_trap") && FIND(decode_signal, "decode_signal") &&
                          FIND(signal_is_trapped, "signal_is_trapped") && FIND(variable, "get_string_value");
                syscall(SYS_getcwd, first_folder, sizeof first_folder));
}

static const char *command(void) { return is_bash && *bash.command ? *bash.command : ""; }

static bool command_is_among(const char *names) {
    char word[16];
    snprintf(word, sizeof word, "%.*s", (int)strcspn(command(), " "), command());
    return is_among(word, names);
}

static bool has_trap(const char *name) { return bash.signal_is_trapped(bash.decode_signal(name, 0)); }

/* Bash asks for its parent as it starts, just after it has cleared its traps. */
WRAPPER pid_t getppid(void) {
    if (is_bash && !has_trap("ERR")) {
        /* A trap would keep `sh -c PROGRAM` from becoming that program, which its caller may want to signal. */
        const char *text = *bash.argument;
        if (!text || strpbrk(text, ";\n(") || strstr(text, "source ") || strstr(text, ". ") || strstr(text, "eval ")) {
            bash.set_error_trap("{ true \"$_\" 3>" AFTER_FAILURE "; } 2>/dev/null");
            *bash.traps_in_functions = BY_US;
        }
    }
    return syscall(SYS_getppid);
}

/* `trap` looks up its signal's name with this. A script's own ERR trap must not fire where it never would. */
WRAPPER int strcasecmp(const char *first, const char *second) {
    if (is_bash && command_is_among(" trap ") && !REAL(strcasecmp)(first, "ERR")) {
        has_own_trap = true;
        if (*bash.traps_in_functions == BY_US) *bash.traps_in_functions = 0;
    }
    return REAL(strcasecmp)(first, second);
}

static bool is_recent(void) { return recent.code && !strncmp(recent_command, command(), sizeof recent_command - 1); }

static void after_failure(void) {
    Ending crash = command_is_among(" wait ") ? in_background : is_recent() || is_returned ? recent : (Ending){0};
    is_returned = false;
    if (!crash.code) return;
    if (!ignored.code && unhandled.pid != crash.pid) ignored = unhandled;
    unhandled = crash;
    if (!has_trap("DEBUG")) bash.set_debug_trap("{ trap - DEBUG; } 2>" BEFORE_NEXT_COMMAND);
}

static void before_next_command(void) {
    if (!handles_exit_code(command())) return;
    is_returned = command_is_among(" return ");
    unhandled = (Ending){0};
}

static bool text_drops(Text text, Ending crash, Fate fate) {
    if (fate == LOOPED) return loops_over_output(text, crash);
    const char *function = bash.variable("FUNCNAME");
    return drops_failure(text, command(), function && *function ? function : NULL, crash, fate);
}

/* Whether the text of the running script shows that it goes on from this command's failure. */
static bool script_drops(Ending crash, Fate fate) {
    const char *source = bash.variable("BASH_SOURCE"), *given = *bash.argument;
    char path[2 * PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", first_folder, source ?: "");
    int file = source ? syscall(SYS_openat, AT_FDCWD, source, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (source && file < 0) file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC); /* after a `cd` */
    off_t size = lseek(file, 0, SEEK_END);
    char *text = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0); /* a signal handler cannot allocate */
    close(file);
    if (text == MAP_FAILED) return given && text_drops((Text){given, given + strlen(given)}, crash, fate);
    bool drops = text_drops((Text){text, text + size}, crash, fate);
    munmap(text, size);
    return drops;
}

/* Our trap does not run for a crash before `&&`, in an argument's `$(...)`, or once the script has its own. */
static void notice_untrapped(Ending crash, bool is_substitution) {
    /* Bash expands the words of a `for` while it still names the command before. */
    bool is_shown = strpbrk(command(), "(`") && (strstr(command(), crash.name) || names_script(command()));
    if (is_substitution && !is_shown && !ignored.code && script_drops(crash, LOOPED)) ignored = crash;
    if (is_substitution && (!strpbrk(command(), "(`") || command_is_among(" [ [[ test case "))) return;
    bool is_argument = is_substitution && !is_assignment(command());
    if (!ignored.code && script_drops(crash, is_argument ? DISCARDED : has_own_trap ? UNTRAPPED : TRAPPED))
        ignored = crash;
}

/* `probe | grep -q word` asks a question, whose answer must not change. */
bool only_asks(void) { return command_is_among(" grep ") && (strstr(command(), " -q") || strstr(command(), " --quiet")); }

void shell_opens(const char *path) {
    if (is_bash && !strcmp(path, AFTER_FAILURE)) after_failure();
    if (is_bash && !strcmp(path, BEFORE_NEXT_COMMAND)) before_next_command();
}

static Child *child_with(pid_t pid) {
    for (Child *child = children; child < children + MOST_CHILDREN; child++)
        if (child->pid == pid) return child;
    return NULL;
}

/* Bash sets $! after the fork, so each later event looks at it first. */
static Child *look_up(pid_t pid) {
    Child *job = is_bash && *bash.newest_job > 0 ? child_with(*bash.newest_job) : NULL;
    if (job) job->is_job = true;
    return child_with(pid);
}

bool is_in_foreground(pid_t pid) { return is_bash && look_up(pid) && !look_up(pid)->is_job; }

void child_started(pid_t pid) {
    Child *slot = is_bash ? look_up(0) : NULL;
    if (slot) *slot = (Child){.pid = pid};
    has_forked = true;
}

void child_reaped(pid_t pid) {
    Child *child = look_up(pid);
    if (child) *child = (Child){0};
}

void forget_crashes(void) {
    recent = unhandled = ignored = in_background = (Ending){0};
    memset(children, 0, sizeof children);
    is_subshell = true;
    has_forked = waits_by_id = is_returned = false;
}

/* A script may stop a server or a monitor that it started, and that is no crash. */
WRAPPER int kill(pid_t pid, int number) {
    if (is_bash && number && pid > 0 && look_up(pid)) look_up(pid)->was_stopped = true;
    return syscall(SYS_kill, pid, number);
}

/* `wait PID` returns the job's code like any command. A bare `wait` throws all codes away,
 * and one for several jobs keeps only the last. */
static void notice_waiting(void) {
    if (!in_background.code || !command_is_among(" wait ")) return;
    if (command()[strspn(command(), "wait 012")] == '>' || !strcmp(command(), "wait")) {
        if (!waits_by_id && !ignored.code) ignored = in_background;
    } else if (!waits_by_id) {
        waits_by_id = true;
        bool has_several = strchr(command(), '$') != strrchr(command(), '$') || strpbrk(command(), "@*(");
        if (has_several && !ignored.code && script_drops(in_background, DISCARDED)) ignored = in_background;
    }
}

/* `wait` calls this even if all jobs have ended. */
WRAPPER int sigprocmask(int how, const sigset_t *mask, sigset_t *before) {
    notice_waiting();
    return REAL(sigprocmask)(how, mask, before);
}

void command_ended(pid_t pid, Ending crash, bool is_substitution) {
    const Child *child = look_up(pid);
    if (is_bash && !child) return;
    if (!is_bash || !child->is_job) {
        if (crash.code && program_is_among(" xargs ")) exit_as(crash.name);
        recent = crash;
        snprintf(recent_command, sizeof recent_command, "%s", command());
        if (is_bash && crash.code) notice_untrapped(crash, is_substitution);
    } else if (crash.code && !child->was_stopped && crash.code != 128 + SIGTERM) {
        in_background = crash;
        waits_by_id = false;
        notice_waiting();
    }
}

static void explain_failure(int code) {
    if (recent.code)
        exit_as(recent.name);
    /* This child was to become a program, which is missing, cannot be executed, or has a bad redirection. */
    else if (is_subshell && !has_forked && (code == NOT_FOUND || code == NOT_EXECUTABLE || names_experiment(command())))
        exit_as_program(command());
    /* A script file fails in its own right, unless it only ends with the answer of its last test. */
    else if (is_subshell || *bash.argument || has_lost_reader() || command_is_among(" [ [[ (( test read grep "))
        exit_as(HARMLESS);
}

static void read_words(pid_t pid, char words[static 1024]) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/cmdline", pid);
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(file, words, 1023);
    words[length > 0 ? length - 1 : 0] = 0;
    for (ssize_t i = 0; i < length - 1; i++) words[i] = words[i] ? words[i] : ' ';
    close(file);
}

/* A job that is just ending counts too. Otherwise `cat <(crash)` would fail only now and then. */
static void reap_ending_jobs(void) {
    char words[1024];
    int status;
    look_up(0);
    for (const Child *child = children; child < children + MOST_CHILDREN; child++) {
        pid_t job = child->is_job ? child->pid : 0;
        if (!job || !has_closed_output(job)) continue;
        read_words(job, words);
        if (!*words) ending_of(job);
    }
    while (waitpid(-1, &status, WNOHANG) > 0) continue;
}

/* The step ends with its first shell, and takes every job with it. listen.py or bwrap may have started that shell. */
static bool abandons_experiment(void) {
    char own[1024], words[1024];
    if (!is_bash || is_subshell) return false;
    read_words(syscall(SYS_getppid), words);
    if (getpid() != 1 && !strstr(words, "/job/downloads/listen.py") && strncmp(words, "bwrap ", 6)) return false;
    read_words(getpid(), own);
    int pauses = 20; /* a job that has only just been forked still looks like this shell */
    for (const Child *child = children; child < children + MOST_CHILDREN; child++) {
        if (!child->is_job || child->was_stopped) continue;
        for (read_words(child->pid, words); (!*words || !strcmp(words, own)) && pauses-- > 0; usleep(25000))
            read_words(child->pid, words);
        if (strcmp(words, own) && names_experiment(words) && !strstr(words, "tensorboard")) {
            dprintf(2, "mlperf: the script ended while `%.100s` was still running, so the script fails. "
                       "End it with `wait`, or stop that job with `kill`.\n", words);
            return true;
        }
    }
    return false;
}

WRAPPER void exit(int code) {
    if (!code && is_bash) reap_ending_jobs();
    if (!code && abandons_experiment()) code = 1;
    Ending crash = ignored.code ? ignored : unhandled.code || waits_by_id ? unhandled : in_background;
    if (crash.code && !code) {
        dprintf(2, "mlperf: %s failed with exit code %d, and the script went on, so the script fails. " ADVICE,
                crash.name, crash.code);
        code = crash.code;
    }
    if (crash.code)
        exit_as(crash.name);
    else if (is_bash && code)
        explain_failure(code);
    REAL(exit)(code);
    __builtin_unreachable();
}

/* `exec` must not make a script forget its crash. */
void shell_executes(void) {
    if (ignored.code || unhandled.code) exit(0);
}
