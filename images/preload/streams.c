/* Gives each process and thread an entropy stream of its own, the same at each rerun.
 *
 * A stream is ChaCha20 under a key. A child's key follows from its parent's, from a label, and from how many
 * children with that label came before it. The parent works it out before the child exists, so the order in which
 * children then run does not matter. Labels keep apart the children whose order or number depends on timing.
 */
#include "pins.h"
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

#define STRAYS "/tmp/.mlperf-strays" /* grows by a byte for each process that was handed no key */
#define LAUNCHER "\0/job/launch.py"

enum Purpose { BYTES, FORKED, SPAWNED, THREAD, REPLACED, STRAY, UNANNOUNCED_THREAD };

static Pins pinned;
static enum { UNKNOWN, UNPINNED, LAUNCHING, PINNED } state;
static Key process_key;
static pid_t process;

THREAD_LOCAL struct {
    Key key, next_child;
    uint64_t blocks;
    bool has_key, is_main;
} thread;

/* Shared with forked children, since QEMU turns vfork into fork, and the count must still reach the parent. */
#define SLOTS 65536
static struct {
    _Atomic uint64_t overflow;
    struct {
        _Atomic uint64_t tag, count;
    } slots[SLOTS];
} *births;

static inline void mix(uint32_t *x, int a, int b, int c, int d) {
#define STEP(sum, addend, target, bits) \
    x[sum] += x[addend], x[target] ^= x[sum], x[target] = x[target] << bits | x[target] >> (32 - bits)
    STEP(a, b, d, 16), STEP(c, d, b, 12), STEP(a, b, d, 8), STEP(c, d, b, 7);
}

static void chacha(const Key *key, enum Purpose purpose, uint64_t label, uint64_t number, void *bytes, size_t count) {
    uint32_t start[16] = {0x61707865, 0x3320646e, 0x79622d32, 0x6b206574, [12] = number, number >> 32 | purpose << 24,
                          label,      label >> 32};
    uint32_t x[16];
    memcpy(start + 4, key, sizeof *key);
    memcpy(x, start, sizeof x);
    for (int round = 0; round < 10; round++) {
        mix(x, 0, 4, 8, 12), mix(x, 1, 5, 9, 13), mix(x, 2, 6, 10, 14), mix(x, 3, 7, 11, 15);
        mix(x, 0, 5, 10, 15), mix(x, 1, 6, 11, 12), mix(x, 2, 7, 8, 13), mix(x, 3, 4, 9, 14);
    }
    for (int i = 0; i < 16; i++) x[i] += start[i];
    memcpy(bytes, x, count);
}

static Key derived(const Key *parent, enum Purpose purpose, uint64_t label, uint64_t number) {
    Key key;
    chacha(parent, purpose, label, number, &key, sizeof key);
    return key;
}

/* No two calls give the same key. */
static Key next_child(const Key *parent, enum Purpose purpose, uint64_t label) {
    Key family = derived(parent, purpose, label, 0);
    uint64_t tag = (uint64_t)family.words[0] << 32 | family.words[1] | 1;
    for (uint32_t tries = 0; tries < 64; tries++) {
        __auto_type slot = &births->slots[(family.words[2] + tries) % SLOTS];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&slot->tag, &found, tag) || found == tag)
            return derived(&family, purpose, 0, slot->count++);
    }
    return derived(&family, purpose, 1, births->overflow++);
}

/* Adds text to a label, leaving out dates and times: any eight digits, with what may stand between them. */
static uint64_t labelled(uint64_t label, const char *text) {
    while (text && *text) {
        size_t length = *text >= '0' && *text <= '9' ? strspn(text, "0123456789-_:.T") : 1, digits = 0;
        for (size_t i = 0; i < length; i++) digits += text[i] >= '0' && text[i] <= '9';
        for (size_t i = 0; i < length && digits < 8; i++) label = (label ^ (unsigned char)text[i]) * 0x100000001b3;
        text += length;
    }
    return (label ^ 0x100) * 0x100000001b3;
}

static void become(Key key) {
    process = KERNEL(getpid);
    process_key = thread.key = key;
    thread.blocks = 0;
    thread.has_key = thread.is_main = true;
}

static char *value_in(char *const variables[], const char *prefix) {
    for (size_t i = 0; variables && variables[i]; i++)
        if (!strncmp(variables[i], prefix, strlen(prefix))) return variables[i] + strlen(prefix);
    return NULL;
}

/* A key is addressed to one process: `=7` to process 7, and `<7` to its child. Otherwise a static program, which
 * cannot load this library, would hand the same key to all of its children. */
static bool take_key(Key *key) {
    char *value = value_in(environ, STREAM_VARIABLE), *digits;
    if (!value || !*value) return false;
    pid_t pid = strtol(value + 1, &digits, 10), parent = KERNEL(getppid);
    bool is_ours = strlen(digits) == 65 && (*value == '=' ? pid == KERNEL(getpid) : pid == parent || parent == 1);
    for (int i = 0; is_ours && i < 64; i++) key->words[i / 8] = key->words[i / 8] << 4 | (digits[i + 1] - 'a');
    memset(value, 0, strlen(value)); /* a script that saves its variables must not save a process id */
    return is_ours;
}

static void write_key(char entry[static STREAM_ENTRY], const char *addressee, Key key) {
    entry += sprintf(entry, STREAM_VARIABLE "%s:", addressee);
    for (int i = 0; i < 64; i++) *entry++ = 'a' + (key.words[i / 8] >> (28 - i % 8 * 4) & 15);
    *entry = 0;
}

/* The container's first process is the first stray. */
static bool number_stray(Key *key) {
    int file = KERNEL(openat, AT_FDCWD, STRAYS, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
    bool is_counted = KERNEL(write, file, "", 1) == 1;
    *key = derived(&pinned.key, STRAY, 0, KERNEL(lseek, file, 0, SEEK_CUR));
    KERNEL(close, file);
    return is_counted;
}

static long read_file(const char *path, void *bytes, size_t most) {
    int file = KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    long count = file < 0 ? 0 : KERNEL(read, file, bytes, most);
    if (file >= 0) KERNEL(close, file);
    return count;
}

static bool is_launcher(void) {
    char words[256] = "";
    return read_file("/proc/self/cmdline", words, sizeof words) > 0 &&
           memmem(words, sizeof words, LAUNCHER, sizeof LAUNCHER);
}

static void start(void) {
    Key key = {{0}};
    state = UNPINNED;
    if (read_file(PINS, &pinned, sizeof pinned) != sizeof pinned) return;
    births = (void *)KERNEL(mmap, NULL, sizeof *births, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (births == MAP_FAILED) return;
    bool was_handed = take_key(&key);
    /* A stream that does not repeat is better than one that another process has too. */
    if (!was_handed && !number_stray(&key)) KERNEL(getrandom, &key, sizeof key, 0);
    become(key);
    state = !was_handed && is_launcher() ? LAUNCHING : PINNED;
}

static bool has_streams(void) {
    if (state == UNKNOWN) QUIETLY(start()); /* other libraries' constructors run before this one's */
    return state != UNPINNED;
}

const Pins *pins(void) { return has_streams() && state == PINNED ? &pinned : NULL; }

static const Key *thread_key(void) {
    if (!thread.has_key) thread.key = next_child(&process_key, UNANNOUNCED_THREAD, 0), thread.has_key = true;
    return &thread.key;
}

bool draw(void *bytes, size_t count) {
    if (!pins() || KERNEL(getpid) != process) return false; /* a bare clone() has its parent's stream */
    for (size_t done = 0; done < count; done += 64)
        chacha(thread_key(), BYTES, 0, thread.blocks++, (char *)bytes + done, count - done < 64 ? count - done : 64);
    return true;
}

static void before_fork(void) { thread.next_child = next_child(thread_key(), FORKED, labelled(0, bash_command())); }

static void after_fork(void) {
    become(thread.next_child);
    seed_subshell();
}

/* glibc has only the first, and musl, which an existing image may use, has only the second. */
__attribute__((weak)) int __register_atfork(void (*before)(void), void (*parent)(void), void (*child)(void), void *);
#pragma weak pthread_atfork

__attribute__((constructor)) static void start_streams(void) {
    if (!has_streams()) return;
    if (__register_atfork) __register_atfork(before_fork, NULL, after_fork, NULL);
    else pthread_atfork(before_fork, NULL, after_fork);
    if (state == LAUNCHING) QUIETLY(wait_politely_if_fewer_cores_than(pinned.cores));
}

/* `make -j` and a pool of threads start their commands in no fixed order, so the whole command is the label. */
static Key key_for_command(char *const words[], char *const variables[]) {
    const char *options = value_in(variables, "MAKEFLAGS=");
    bool is_unordered = !thread.is_main || (options && strstr(options, "-j") && program_is_among(" make gmake "));
    uint64_t label = 0;
    for (size_t i = 0; words && words[i] && (is_unordered || !i); i++) label = labelled(label, words[i]);
    return next_child(&process_key, SPAWNED, label + is_unordered);
}

char *const *with_stream(char *const words[], char *const variables[], bool spawns, char *copy[], char *entry) {
    const char *given = value_in(variables, STREAM_VARIABLE);
    if (!has_streams() || (given && *given)) return variables; /* `with_own_stream` has chosen the key */
    pid_t pid = KERNEL(getpid);                                /* in a child of vfork, it is not `process` */
    char addressee[16];
    sprintf(addressee, "%c%d", spawns ? '<' : '=', pid);
    write_key(entry, addressee,
              spawns || pid != process ? key_for_command(words, variables) : derived(&process_key, REPLACED, 0, 0));
    size_t kept = 0;
    for (size_t i = 0; variables && variables[i]; i++)
        if (strncmp(variables[i], STREAM_VARIABLE, sizeof STREAM_VARIABLE - 1)) copy[kept++] = variables[i];
    copy[kept++] = entry;
    copy[kept] = NULL;
    return copy;
}

/* The C library starts these shells where no wrapper sees it. So each replaces itself with another, under a
 * variable that holds a key. */
static char *with_own_stream(const char *command) {
    char entry[STREAM_ENTRY], *line = command && pins() ? malloc(4 * strlen(command) + 2 * STREAM_ENTRY) : NULL;
    if (!line) return NULL;
    write_key(entry, "=$$", key_for_command((char *[]){"sh", (char *)command, NULL}, NULL));
    char *end = line + sprintf(line, "export %s; exec /bin/sh -c '", entry);
    for (; *command; command++) end = *command == '\'' ? stpcpy(end, "'\\''") : (*end = *command, end + 1);
    strcpy(end, "' sh");
    return line;
}

WRAPPER int system(const char *command) {
    char *line = with_own_stream(command);
    int status = REAL(system)(line ?: command);
    QUIETLY(free(line));
    return status;
}

WRAPPER FILE *popen(const char *command, const char *mode) {
    char *line = with_own_stream(command);
    FILE *stream = REAL(popen)(line ?: command, mode);
    QUIETLY(free(line));
    return stream;
}

/* These would bypass the wrappers of execve and execvp. */
#define EXECL(name, call)                                                    \
    WRAPPER int name(const char *path, const char *first, ...) {             \
        va_list rest;                                                        \
        size_t count = 1;                                                    \
        va_start(rest, first);                                               \
        while (va_arg(rest, char *)) count++;                                \
        va_end(rest);                                                        \
        char *words[count + 1];                                              \
        words[0] = (char *)first;                                            \
        va_start(rest, first);                                               \
        for (size_t i = 1; i <= count; i++) words[i] = va_arg(rest, char *); \
        int failed = call;                                                   \
        va_end(rest);                                                        \
        return failed;                                                       \
    }
EXECL(execl, execv(path, words))
EXECL(execlp, execvp(path, words))
EXECL(execle, execve(path, words, va_arg(rest, char **)))

typedef struct {
    void *(*work)(void *), *argument;
    Key key;
} NewThread;

static void *start_thread(void *given) {
    NewThread own = *(NewThread *)given;
    free(given);
    thread.key = own.key, thread.has_key = true;
    return own.work(own.argument);
}

WRAPPER int pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
    NewThread *new = pins() ? malloc(sizeof *new) : NULL;
    if (!new) return THREADING(pthread_create)(id, attributes, work, argument);
    *new = (NewThread){work, argument, next_child(thread_key(), THREAD, 0)};
    int error = THREADING(pthread_create)(id, attributes, start_thread, new);
    if (error) free(new);
    return error;
}
