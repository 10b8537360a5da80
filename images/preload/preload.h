/* The library that every process of a step loads. README.md says what it does and how to build it. */
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LIBRARY "/job/libmlperf.so"

/* Marks a function that stands in for the C library's. Everything else is hidden from the program. */
#define WRAPPER __attribute__((visibility("default")))

/* The C library's own function of this name. */
#define REAL(name)                                                                                      \
    ({                                                                                                  \
        static __typeof__(&name) found;                                                                 \
        found ? found : (found = (__typeof__(&name))dlsym(RTLD_NEXT, #name));                           \
    })

/* Does some bookkeeping without changing the errno that the program is about to look at. */
#define QUIETLY(statement)                                                                              \
    do {                                                                                                \
        int saved_errno = errno;                                                                        \
        statement;                                                                                      \
        errno = saved_errno;                                                                            \
    } while (0)

/* Whether `word` is among `words`, in which each word has a space on both sides. */
static inline bool is_among(const char *word, const char *words) {
    char padded[32];
    return snprintf(padded, sizeof padded, " %s ", word) < (int)sizeof padded && strstr(words, padded);
}

static inline bool program_is_among(const char *names) { return is_among(program_invocation_short_name, names); }

/* Unlike `program_is_among`, this goes by the file that runs, whatever link or script led to it. */
static inline bool is_named(const char *names) {
    char path[PATH_MAX] = "";
    return readlink("/proc/self/exe", path, sizeof path - 1) > 0 && is_among(basename(path), names);
}

/* A function can be wrapped only once, so its wrapper passes these on to scripts.c. */
void shell_opens(const char *path);
void shell_executes(void);

/* The wrappers of open and read pass these on to the pinned machine. */
#define SPARE_PATH 128
const char *pinned_path(const char *path, char spare[static SPARE_PATH]);
#define PINNED(path) pinned_path(path, (char[SPARE_PATH]){0})
bool needs_device(const char *path, const void *caller);
void pin_opened(int file, const char *path, int flags);
ssize_t pin_read(int file, void *bytes, size_t count, ssize_t got);

/* Adds a new program's entropy key to its variables. `spawns` says that it will run in a child of this process. */
#define STREAM_VARIABLE "MLPERF_STREAM="
#define STREAM_ENTRY 128
char *const *with_stream(char *const words[], char *const variables[], bool spawns, char *copy[], char *entry);
