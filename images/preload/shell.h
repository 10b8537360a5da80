/* What endings.c, pipes.c and scripts.c share. Together they keep a shell from hiding a crash. */
#pragma once
#include "preload.h"
#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#define HARMLESS "mlperf:harmless"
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
bool is_crash(Ending ending);
void exit_as(const char *name);
/* Whether a command line holds an interpreter, a script, or a program of the working copy. */
bool names_experiment(const char *command);
/* For the child in which bash did not find a command. That is harmless unless it looks like the experiment. */
void exit_as_missing(const char *command);

/* pipes.c tells scripts.c of each fork, and of the end of each command or pipeline. */
void child_started(pid_t child);
void child_reaped(pid_t child);
void forget_crashes(void);
void command_ended(pid_t child, Ending crash);
bool is_in_foreground(pid_t child);

static inline bool has_lost_reader(void) {
    struct pollfd output = {STDOUT_FILENO, POLLOUT, 0};
    return poll(&output, 1, 0) > 0 && output.revents & POLLERR;
}
