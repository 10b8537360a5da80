/* Tells a crash of the experiment from the everyday failure of a small utility.
 *
 * A parent can see only the status and the name of a child that has ended. So a process that knows its
 * failure to be harmless takes the name HARMLESS as it exits.
 */
#include "shell.h"
#include <sys/prctl.h>

/* Any program that is not here may be the experiment. */
#define UTILITIES                                                                                       \
    " [ arch awk base64 basename bc bzcat cat chgrp chmod chown clear cksum cmp column comm cp csplit"  \
    " curl cut date dd df diff dir dirname dmesg du echo egrep env expr false fgrep file find fmt fold" \
    " free gawk getconf git grep groups gunzip gzip head hostname id ifconfig install ip join jq kill"  \
    " killall ldconfig ldd less ln locale logname ls lsb_release lsblk lscpu lsof lspci mawk md5sum"    \
    " mkdir mktemp module more mv nl nproc numactl nvidia-smi od paste pgrep ping pip pip3 pkill"       \
    " printenv printf ps pwd readlink realpath rev rg rm rmdir rocm-smi rsync scontrol sed seq sha1sum" \
    " sha256sum sha512sum shuf sleep sort split stat stty sync sysctl tac tail tar tee test top touch"  \
    " tput tr tree tty uname uniq unlink unzip uptime wc wget whereis which who whoami xzcat yes zcat"  \
    " xargs zgrep zip"                                                                                  \
    /* what sets up or watches an author's own machine, and is missing here */                          \
    " activate apt apt-get conda deactivate dos2unix gpustat htop mail mamba micromamba ml notify-send" \
    " nvcc open sacct sinfo squeue sudo tensorboard wandb xdg-open"                                     \
    /* builtins that take the name of a program or script */                                            \
    " . [[ cd command exit hash read return source type "
#define FEEDERS " awk bzcat cat curl cut gawk gunzip gzip head jq join mawk paste sed shuf sort tail tar unzip wget xzcat zcat "
#define INTERPRETERS " python python2 python3 ipython R Rscript julia jupyter papermill torchrun java node make "
#define SCRIPT_TYPES " .py .R .r .Rmd .jl .ipynb .sh "

static bool was_cut_off;

Ending ending_of(pid_t child) {
    siginfo_t info = {0};
    while (waitid(P_PID, child, &info, WEXITED | WNOWAIT) && errno == EINTR) continue;
    Ending ending = {child, info.si_status + (info.si_code == CLD_EXITED ? 0 : 128), ""};
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/comm", child);
    int file = syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = read(file, ending.name, sizeof ending.name);
    if (length > 0) ending.name[length - 1] = 0;
    close(file);
    return ending;
}

bool is_crash(Ending ending) {
    if (!ending.code || ending.code == 128 + SIGPIPE || !strcmp(ending.name, HARMLESS)) return false;
    if (ending.code == NOT_FOUND && is_among(ending.name, " sh dash timeout time ")) return false;
    return (ending.code > 128 && ending.code < 128 + SIGSYS) || !is_among(ending.name, UTILITIES);
}

bool starves_reader(Ending writer) {
    if (!writer.code || writer.code == 128 + SIGPIPE) return false;
    return is_among(writer.name, FEEDERS) || (writer.code > 1 && !strcmp(writer.name, "grep"));
}

bool may_be_experiment(Ending ending) {
    return *ending.name && !is_among(ending.name, UTILITIES " bash dash sh " HARMLESS " ");
}

bool names_script(const char *text) {
    char type[16];
    for (; (text = strchr(text, '.')); text++)
        if (sscanf(text, "%15[.A-Za-z0-9_]", type) == 1 && is_among(type, SCRIPT_TYPES)) return true;
    return false;
}

void exit_as(const char *name) { prctl(PR_SET_NAME, name); }

/* The name of a command's program, which follows any VARIABLE=value. */
static void find_program(const char *command, char word[static 256]) {
    for (int length; *word = 0, sscanf(command, "%255s%n", word, &length) == 1 && strchr(word, '=');) command += length;
}

bool names_experiment(const char *command) {
    char word[256];
    find_program(command, word);
    if (is_among(basename(word), UTILITIES)) return false;
    if (*word != '/' && strchr(word, '/')) return true;
    for (int length; sscanf(command, "%255s%n", word, &length) == 1; command += length) {
        const char *name = basename(word), *type = strrchr(name, '.');
        if (is_among(name, INTERPRETERS) || !strncmp(name, "python3.", 8) || (type && is_among(type, SCRIPT_TYPES)))
            return true;
    }
    return false;
}

void exit_as_program(const char *command) {
    char program[256];
    find_program(command, program);
    bool starts_another = is_among(program, " conda mamba micromamba ") && strstr(command, " run ");
    exit_as(starts_another ? "conda run" : *program ? basename(program) : HARMLESS);
}

/* Python and R survive SIGPIPE, and then exit with the same code as for a crash. */
WRAPPER ssize_t write(int file, const void *bytes, size_t count) {
    ssize_t written = REAL(write)(file, bytes, count);
    if (written < 0 && errno == EPIPE && file == STDOUT_FILENO) was_cut_off = true;
    return written;
}

static bool is_pip(void) {
    char words[256] = "";
    int file = syscall(SYS_openat, AT_FDCWD, "/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    bool is_read = read(file, words, sizeof words - 16) > 0;
    close(file);
    const char *arguments = words + strlen(words) + 1;
    return is_read && (memmem(words, sizeof words, "\0-m\0pip", 8) || is_among(basename(arguments), " pip pip3 "));
}

__attribute__((destructor)) static void explain_exit(void) {
    if (was_cut_off || (ferror(stdout) && has_lost_reader()) ||
        (!strncmp(program_invocation_short_name, "python", 6) && is_pip()))
        exit_as(HARMLESS);
}
