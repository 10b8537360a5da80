/* What endings.c, pipes.c, scripts.c and statements.c share. Together they keep a shell from hiding a crash. */
#pragma once
#include "preload.h"
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define HARMLESS "mlperf:harmless"
#define NOT_EXECUTABLE 126
#define NOT_FOUND 127
#define ADVICE "To allow that, end its line with `|| true`.\n"

/* How a child ended. Where one stands for a crash, a code of 0 means that there was none. */
typedef struct {
    pid_t pid;
    int code; /* as in $? */
    char name[16];
} Ending;

/* Waits for a child to end, and leaves it to be reaped. */
Ending ending_of(pid_t child);
bool has_closed_output(pid_t pid);
bool is_crash(Ending ending);
/* Whether a utility that failed has left the program that reads from it without its data. */
bool starves_reader(Ending writer);
bool may_be_experiment(Ending ending);
void exit_as(const char *name);
bool names_script(const char *text);
/* Whether a command line holds an interpreter, a script, or a program of the working copy. */
bool names_experiment(const char *command);
/* Takes the name of a command's program, so as to be judged as that program would be. */
void exit_as_program(const char *command);

/* pipes.c tells scripts.c of each fork, and of the end of each command or pipeline. */
void child_started(pid_t child);
void child_reaped(pid_t child);
void forget_crashes(void);
void command_ended(pid_t child, Ending crash, bool is_substitution);
bool is_in_foreground(pid_t child);
bool only_asks(void);

typedef struct {
    const char *at, *end;
} Text;

/* What becomes of a failed command's exit code. */
typedef enum {
    TRAPPED,   /* our ERR trap sees it, unless `&&` follows */
    UNTRAPPED, /* only the script can look at it */
    DISCARDED, /* not even the script can, as in `export A=$(...)` */
    LOOPED,    /* the same, in `for a in $(...)`, where bash does not say which command it is running */
} Fate;

/* Whether a script goes on from a failure of `command`, wherever that stands in its text.
 * `function` is the one that it ran in, or NULL. */
bool drops_failure(Text script, const char *command, const char *function, Ending crash, Fate fate);
/* Whether a script has a `for` over the output of this program. */
bool loops_over_output(Text script, Ending crash);
bool is_assignment(const char *command);
/* Testing or saving the exit code handles a crash, and so does the end of a `set +e` block. Logging it does not. */
bool handles_exit_code(const char *next_command);

static inline bool has_lost_reader(void) {
    struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
    return poll(&output, 1, 0) > 0 && output.revents & POLLERR;
}
