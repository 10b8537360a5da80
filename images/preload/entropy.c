/* Answers every request for entropy from the thread's stream. */
#include "pins.h"
#include <link.h>
#include <sys/sysmacros.h>

#if defined(__aarch64__) && !defined(SYS_copy_file_range) /* the oldest C library's headers lack it */
#define SYS_copy_file_range 285
#endif

/* What these draw protects secrets or names shared objects, and never reaches a result. */
static const char *const NEED_REAL_ENTROPY[] = {"libcrypto", "libgnutls", "libcuda.", "libnvidia-", "libnccl"};

/* An opened /dev/urandom becomes a file that holds this much, and has this date. Readers add the rest. */
#define STORED (256 * 1024)
#define STORED_DATE 271828182

typedef struct {
    const void *code;
    const char *name;
} Search;

static int holds_code(struct dl_phdr_info *library, size_t size, void *wanted) {
    (void)size;
    Search *search = wanted;
    for (const ElfW(Phdr) *part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; part++)
        if (part->p_type == PT_LOAD && (uintptr_t)search->code - library->dlpi_addr - part->p_vaddr < part->p_memsz)
            return search->name = basename(library->dlpi_name), 1;
    return 0;
}

const char *library_at(const void *code) {
    Search search = {code, ""};
    dl_iterate_phdr(holds_code, &search);
    return search.name;
}

static bool draw_for(const void *caller, void *bytes, size_t count) {
    THREAD_LOCAL const void *known; /* the search takes a lock, which a forked child may find held for ever */
    if (!pins() || !bytes) return false;
    if (caller != known) {
        const char *library = library_at(caller);
        for (size_t i = 0; i < sizeof NEED_REAL_ENTROPY / sizeof *NEED_REAL_ENTROPY; i++)
            if (!strncmp(library, NEED_REAL_ENTROPY[i], strlen(NEED_REAL_ENTROPY[i]))) return false;
        known = caller;
    }
    return draw(bytes, count);
}

static ssize_t random_bytes(const void *caller, void *bytes, size_t count, unsigned flags) {
    return draw_for(caller, bytes, count) ? (ssize_t)count : KERNEL(getrandom, bytes, count, flags);
}

WRAPPER ssize_t getrandom(void *bytes, size_t count, unsigned flags) {
    return random_bytes(CALLER, bytes, count, flags);
}

WRAPPER int getentropy(void *bytes, size_t count) {
    if (count > 256) return errno = EIO, -1;
    return random_bytes(CALLER, bytes, count, 0) < 0 ? -1 : 0;
}

WRAPPER void arc4random_buf(void *bytes, size_t count) {
    ssize_t got = 0;
    for (size_t done = 0; done < count && got >= 0; done += got)
        got = random_bytes(CALLER, (char *)bytes + done, count - done, 0);
}

WRAPPER uint32_t arc4random(void) {
    uint32_t number;
    random_bytes(CALLER, &number, sizeof number, 0);
    return number;
}

WRAPPER uint32_t arc4random_uniform(uint32_t bound) {
    uint32_t number;
    if (bound < 2) return 0;
    do random_bytes(CALLER, &number, sizeof number, 0);
    while (number < -bound % bound); /* the lowest numbers would make some remainders likelier */
    return number % bound;
}

/* C++'s std::random_device, which would ask the CPU. */
WRAPPER unsigned _ZNSt13random_device9_M_getvalEv(void *device) {
    (void)device;
    unsigned number;
    random_bytes(CALLER, &number, sizeof number, 0);
    return number;
}

WRAPPER long syscall(long number, ...) {
    va_list rest;
    long given[6];
    va_start(rest, number);
    for (int i = 0; i < 6; i++) given[i] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_getrandom) return random_bytes(CALLER, (void *)given[0], given[1], given[2]);
    if (number == SYS_sched_getaffinity) return get_affinity(given[0], given[1], (void *)given[2]);
    if (number == SYS_sched_setaffinity) return set_affinity(given[0], given[1], (void *)given[2]);
    return kernel(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

static int uuid_file(void) {
    uint16_t part[8];
    int file = draw(part, sizeof part) ? memory_file("uuid") : -1;
    if (file >= 0)
        write_text(file, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x\n", part[0], part[1], part[2], part[3] >> 4,
                   0x8000 | part[4] >> 2, part[5], part[6], part[7]);
    return file;
}

/* libsodium, which Jupyter loads, aborts unless what it opens is a device. */
bool needs_device(const char *path, const void *caller) {
    return path && (!strcmp(path, "/dev/urandom") || !strcmp(path, "/dev/random")) &&
           !strncmp(library_at(caller), "libsodium", strlen("libsodium"));
}

/* The devices are known by their numbers, whatever link or relative path led to them. */
static int entropy_file(int real, const char *path) {
    struct stat status;
    char bytes[4096];
    if (!strcmp(path, "/proc/sys/kernel/random/uuid")) return uuid_file();
    if (KERNEL(fstat, real, &status) || !S_ISCHR(status.st_mode)) return -1;
    if (status.st_rdev != makedev(1, 8) && status.st_rdev != makedev(1, 9)) return -1;
    int file = draw(bytes, 0) ? memory_file("urandom") : -1;
    for (int done = 0; file >= 0 && done < STORED; done += sizeof bytes)
        if (draw(bytes, sizeof bytes)) KERNEL(write, file, bytes, sizeof bytes);
    KERNEL(utimensat, file, NULL, ((struct timespec[]){{STORED_DATE, 0}, {STORED_DATE, 0}}), 0);
    return file;
}

void pin_opened(int file, const char *path, int flags) {
    if (file < 0 || !path || flags & (O_PATH | O_DIRECTORY) || (flags & O_ACCMODE) != O_RDONLY || !pins()) return;
    int shown = entropy_file(file, path);
    if (shown < 0) shown = cores_file(file, path);
    if (shown < 0) return;
    KERNEL(lseek, shown, 0, SEEK_SET);
    int closing = KERNEL(fcntl, file, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0;
    KERNEL(dup3, shown, file, closing);
    KERNEL(close, shown);
}

static bool is_stored(int file) {
    struct stat status;
    return pins() && !KERNEL(fstat, file, &status) && !status.st_nlink && status.st_size == STORED &&
           status.st_mtime == STORED_DATE;
}

static bool draw_past_end(int file, void *bytes, size_t count) {
    bool drew;
    QUIETLY(drew = is_stored(file) && draw(bytes, count));
    return drew;
}

/* The kernel would copy only what is stored. When these fail, cat and cp fall back on read(). */
#define KERNEL_COPY(name)                                                                                     \
    WRAPPER ssize_t name(int from, off64_t *from_at, int to, off64_t *to_at, size_t count, unsigned flags) {  \
        return is_stored(from) ? (errno = EINVAL, -1) : KERNEL(name, from, from_at, to, to_at, count, flags); \
    }
KERNEL_COPY(splice)
KERNEL_COPY(copy_file_range)

ssize_t pin_read(int file, void *bytes, size_t count, ssize_t got) {
    return got >= 0 && (size_t)got < count && draw_past_end(file, (char *)bytes + got, count - got) ? (ssize_t)count
                                                                                                    : got;
}

static size_t pin_stream(void *items, size_t size, size_t count, FILE *stream, size_t got) {
    if (got == count || !feof(stream) ||
        !draw_past_end(fileno(stream), (char *)items + got * size, (count - got) * size))
        return got;
    clearerr(stream);
    return count;
}

/* A stream's reads do not pass through read(). A fortified program calls the _chk forms. */
#undef fread_unlocked
#define FREAD(name)                                                                                            \
    WRAPPER size_t name(void *items, size_t size, size_t count, FILE *stream) {                                \
        return pin_stream(items, size, count, stream, REAL(name)(items, size, count, stream));                 \
    }                                                                                                          \
    WRAPPER size_t __##name##_chk(void *items, size_t room, size_t size, size_t count, FILE *stream) {         \
        return pin_stream(items, size, count, stream, REAL(__##name##_chk)(items, room, size, count, stream)); \
    }
FREAD(fread)
FREAD(fread_unlocked)

WRAPPER ssize_t __read_chk(int file, void *bytes, size_t count, size_t room) {
    return pin_read(file, bytes, count, REAL(__read_chk)(file, bytes, count, room));
}
