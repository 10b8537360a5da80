/* Describes the machine a little differently: its kernel, the name of its CPU, and its memory. */
#include "conditions.h"
#include <sys/utsname.h>

static void change_digit(char *text) {
    char *digit = text + strcspn(text, "0123456789\n");
    if (*digit >= '0') *digit = *digit == '9' ? '8' : *digit + 1;
}

WRAPPER int uname(struct utsname *system) {
    int failed = REAL(uname)(system);
    if (!failed && conditions()->other_machine) change_digit(system->release), change_digit(system->version);
    return failed;
}

WRAPPER long sysconf(int name) {
    long value = REAL(sysconf)(name);
    return name == _SC_PHYS_PAGES && conditions()->other_machine ? value / 4 * 3 : value;
}

static bool is_description(const char *path) {
    return path && (!strcmp(path, "/proc/cpuinfo") || !strcmp(path, "/proc/meminfo")) && conditions()->other_machine;
}

/* A file in memory that holds an edited copy, or -1. */
static int edited(const char *path) {
    FILE *source = REAL(fopen)(path, "re");
    if (!source) return -1;
    int copy = memory_file("description");
    for (char line[4096]; copy >= 0 && fgets(line, sizeof line, source);) {
        if (!strncmp(line, "MemTotal", 8)) change_digit(line);
        if (!strncmp(line, "model name", 10) && strlen(line) > 12) line[strlen(line) - 2] = '*';
        KERNEL(write, copy, line, strlen(line));
    }
    fclose(source);
    lseek(copy, 0, SEEK_SET);
    return copy;
}

#define OPEN(name)                                                                                      \
    WRAPPER int name(const char *path, int flags, ...) {                                                \
        va_list rest;                                                                                   \
        va_start(rest, flags);                                                                          \
        mode_t mode = va_arg(rest, mode_t);                                                             \
        va_end(rest);                                                                                   \
        return is_description(path) ? edited(path) : REAL(name)(path, flags, mode);                     \
    }
OPEN(open)
OPEN(open64)

#define OPEN_STREAM(name)                                                                               \
    WRAPPER FILE *name(const char *path, const char *mode) {                                            \
        return is_description(path) ? fdopen(edited(path), "r") : REAL(name)(path, mode);               \
    }
OPEN_STREAM(fopen)
OPEN_STREAM(fopen64)
