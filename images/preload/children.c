/* Gives each new program this library and its entropy key, even under a cleared or replaced environment. */
#include "preload.h"
#include <spawn.h>

#define VARIABLE "LD_PRELOAD="
#define LENGTH(text) (sizeof text - 1)

static size_t count(char *const variables[]) {
    size_t found = 0;
    while (variables && variables[found]) found++;
    return found;
}

static const char *preloaded(char *const variables[]) {
    for (size_t i = 0; variables && variables[i]; i++)
        if (!strncmp(variables[i], VARIABLE, LENGTH(VARIABLE))) return variables[i] + LENGTH(VARIABLE);
    return "";
}

static char *const *with_library(char *const variables[], char *copy[], char *entry) {
    const char *others = preloaded(variables);
    if (strstr(others, LIBRARY)) return variables;
    sprintf(entry, VARIABLE "%s%s" LIBRARY, others, *others ? ":" : "");
    size_t kept = 0;
    for (size_t i = 0; variables && variables[i]; i++)
        if (strncmp(variables[i], VARIABLE, LENGTH(VARIABLE))) copy[kept++] = variables[i];
    copy[kept++] = entry;
    copy[kept] = NULL;
    return copy;
}

/* The copy is on the stack, since a child of vfork must not allocate memory. */
#define KEEP_LIBRARY(variables)                                                                         \
    char *copy[count(variables) + 2], entry[strlen(preloaded(variables)) + sizeof VARIABLE ":" LIBRARY]; \
    variables = with_library(variables, copy, entry)

#define PASS_STREAM(words, variables, spawns)                                                           \
    char *keyed[count(variables) + 2], key_entry[STREAM_ENTRY];                                         \
    variables = with_stream(words, variables, spawns, keyed, key_entry)

WRAPPER int execve(const char *path, char *const words[], char *const variables[]) {
    shell_executes();
    KEEP_LIBRARY(variables);
    PASS_STREAM(words, variables, false);
    return REAL(execve)(path, words, variables);
}

WRAPPER int execvpe(const char *name, char *const words[], char *const variables[]) {
    KEEP_LIBRARY(variables);
    PASS_STREAM(words, variables, false);
    return REAL(execvpe)(name, words, variables);
}

WRAPPER int execv(const char *path, char *const words[]) { return execve(path, words, environ); }

WRAPPER int execvp(const char *name, char *const words[]) { return execvpe(name, words, environ); }

#define SPAWN(name)                                                                                     \
    WRAPPER int name(pid_t *child, const char *path, const posix_spawn_file_actions_t *actions,         \
                     const posix_spawnattr_t *attributes, char *const words[], char *const variables[]) { \
        KEEP_LIBRARY(variables);                                                                        \
        PASS_STREAM(words, variables, true);                                                            \
        return REAL(name)(child, path, actions, attributes, words, variables);                          \
    }
SPAWN(posix_spawn)
SPAWN(posix_spawnp)
