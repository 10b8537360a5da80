/* Notes how each sealed file was opened while it still held its sealed content.
 *
 * The host gives the copies of sealed files a date in the past, which any write replaces. So a file that
 * has this date is still as it was sealed. A note is a symbolic link in /job/trace, named KIND-INODE,
 * whose target is the file's path. Making a link is atomic, and a repeated note takes no more space.
 */
#include "preload.h"
#include <sys/sendfile.h>
#include <time.h>

#define SEALED_DATE 946684800 /* as in execution/working_copy.py */
#define IMAGE_CODE "/opt/code/" /* the image holds the sealed files too */
#define TRACE "/job/trace/"

/* These programs compute nothing from the bytes that they read. */
#define COPIERS " cp install rsync "
#define UNPACKERS " gzip gunzip bzip2 bunzip2 xz unxz zstd unzstd unzip "
#define PACKERS " tar zip git "
#define INSPECTORS " cmp diff wc du file md5sum sha1sum sha256sum sha512sum b2sum cksum "
#define ARCHIVE_TYPES " .zip .tar .tgz .tar.gz .tar.bz2 .tar.xz .tar.zst "

static bool tracing;
static const char *reading; /* the kind of note for a file that this program reads, if any */
static dev_t working_copy;
static _Atomic ino_t newest_read;
static struct {
    int file;
    ino_t inode;
} archive; /* the last one that this program opened to write */

/* Descriptors opened with "a+". Most are logs, so only a real read from one counts. */
#define WATCHED 1024
static bool may_read_back[WATCHED];

/* glibc before 2.33 has no function named stat, so these ask the kernel. */
static bool status_at(int folder, const char *path, struct stat *status) {
    return !syscall(SYS_newfstatat, folder, path, status, 0);
}

static bool status_of(int file, struct stat *status) { return !syscall(SYS_fstat, file, status); }

__attribute__((constructor)) static void start_tracing(void) {
    struct stat status;
    QUIETLY(tracing = (!symlink("/", TRACE "loaded") || errno == EEXIST) && status_at(AT_FDCWD, "/out", &status));
    working_copy = tracing ? status.st_dev : 0;
    reading = program_is_among(COPIERS) ? "copied" : program_is_among(UNPACKERS) ? "unpacked" : "read";
    if (program_is_among(PACKERS)) reading = "packed";
    if (program_is_among(INSPECTORS)) reading = NULL;
}

static bool is_in_working_copy(const struct stat *status) {
    return S_ISREG(status->st_mode) && status->st_dev == working_copy;
}

static bool is_sealed(const struct stat *status) {
    return is_in_working_copy(status) && status->st_mtime == SEALED_DATE;
}

typedef struct {
    char path[64];
} Name;

static Name note_name(const char *kind, ino_t inode) {
    Name name;
    snprintf(name.path, sizeof name.path, TRACE "%s-%lu", kind, (unsigned long)inode);
    return name;
}

static bool has_note(const char *kind, ino_t inode) {
    char first;
    return readlink(note_name(kind, inode).path, &first, 1) > 0;
}

/* Whether the note is new. */
static bool note(const char *kind, ino_t inode, int file) {
    char descriptor[32], path[PATH_MAX];
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", file);
    ssize_t length = readlink(descriptor, path, sizeof path - 1);
    if (length < 0) return false;
    path[length] = 0;
    return !symlink(path, note_name(kind, inode).path);
}

/* Appending to a file or touching it changes its date, and leaves its sealed content in it. */
static bool was_sealed(const struct stat *status) {
    return is_in_working_copy(status) && (has_note("extended", status->st_ino) || has_note("touched", status->st_ino));
}

static void note_path(const char *kind, ino_t inode, int folder, const char *path) {
    int file = syscall(SYS_openat, folder, path, O_PATH | O_CLOEXEC);
    note(kind, inode, file);
    close(file);
}

static void before_open(int folder, const char *path, int flags) {
    struct stat status;
    shell_opens(path);
    if (tracing && flags & O_TRUNC && status_at(folder, path, &status) && (is_sealed(&status) || was_sealed(&status)))
        note_path("emptied", status.st_ino, folder, path);
}

static bool is_archive(const char *path) {
    for (const char *type = path ? strchr(path, '.') : NULL; type; type = strchr(type + 1, '.'))
        if (is_among(type, ARCHIVE_TYPES)) return true;
    return false;
}

/* While a program writes an archive, as Python's tarfile and zipfile do, it reads files to pack them. */
static bool is_packing(void) {
    struct stat status;
    return archive.inode && status_of(archive.file, &status) && status.st_ino == archive.inode &&
           (fcntl(archive.file, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

/* A note's date says whether an output was written before it, but the clock that dates files moves in ticks
 * of some milliseconds. Waiting for the next one settles that. Few files get this, so that no run is slowed. */
static void await_tick(void) {
    static int waits;
    struct timespec before, now, pause = {0, 200000};
    if (waits++ >= 8 || syscall(SYS_clock_gettime, CLOCK_REALTIME, &before)) return;
    for (int tries = 0; tries < 100 && !syscall(SYS_clock_gettime, CLOCK_REALTIME_COARSE, &now); tries++) {
        if (now.tv_sec > before.tv_sec || (now.tv_sec == before.tv_sec && now.tv_nsec > before.tv_nsec)) return;
        syscall(SYS_nanosleep, &pause, NULL);
    }
}

static void note_reading(ino_t inode, int file, const char *path) {
    if (!reading) return;
    const char *kind = is_packing() ? "copied" : program_is_among(" tar ") && is_archive(path) ? "unpacked" : reading;
    if (!strcmp(kind, "read") && path && !strstr(path, ".py") && !has_note(kind, inode)) await_tick();
    /* A note that was there already stands for an earlier read, which copying the file must not undo. */
    newest_read = note(kind, inode, file) ? inode : 0;
}

/* A workload with `steps` starts in that folder, and so names its files by relative paths. */
static bool is_image_code(int file, const char *path) {
    char descriptor[32], start[sizeof IMAGE_CODE] = "";
    snprintf(descriptor, sizeof descriptor, "/proc/self/fd/%d", file);
    if (*path != '/' && readlink(descriptor, start, sizeof start - 1) > 0) path = start;
    return !strncmp(path, IMAGE_CODE, sizeof IMAGE_CODE - 1);
}

static void after_open(int file, const char *path, int flags) {
    struct stat status;
    if (!tracing || file < 0 || flags & O_PATH || !status_of(file, &status)) return;
    int access = flags & O_ACCMODE;
    if (access != O_RDONLY && !status.st_size && is_archive(path))
        archive.file = file, archive.inode = status.st_ino;
    else if (file == archive.file)
        archive.inode = 0;
    if (path && S_ISREG(status.st_mode) && is_image_code(file, path))
        note_reading(~status.st_ino, file, path); /* a number that no file of the working copy has */
    if (!is_in_working_copy(&status)) return;
    if (!is_sealed(&status) && !status.st_size) {
        if (access == O_RDONLY) return;
        unlink(note_name("extended", status.st_ino).path); /* nothing sealed is left */
        unlink(note_name("touched", status.st_ino).path);
    } else if (is_sealed(&status) || was_sealed(&status)) {
        if (access != O_RDONLY && flags & O_APPEND) {
            note("extended", status.st_ino, file);
            if (file < WATCHED) may_read_back[file] = access == O_RDWR && reading;
        } else if (access == O_RDWR)
            note("updated", status.st_ino, file);
        else if (access == O_RDONLY)
            note_reading(status.st_ino, file, path);
    }
}

static void after_read_back(int file) {
    struct stat status;
    may_read_back[file] = false;
    if (status_of(file, &status) && is_in_working_copy(&status) && has_note("extended", status.st_ino))
        note("read", status.st_ino, file);
}

WRAPPER ssize_t read(int file, void *bytes, size_t count) {
    ssize_t got = REAL(read)(file, bytes, count);
    if (got > 0 && file < WATCHED && may_read_back[file]) QUIETLY(after_read_back(file));
    return pin_read(file, bytes, count, got);
}

static int opened(int file, const char *path, int flags) {
    QUIETLY(after_open(file, path, flags); pin_opened(file, path, flags));
    return file;
}

#define MODE(flags)                                                                                     \
    ({                                                                                                  \
        va_list rest;                                                                                   \
        va_start(rest, flags);                                                                          \
        mode_t mode = flags & (O_CREAT | 020000000 /* O_TMPFILE */) ? va_arg(rest, mode_t) : 0;         \
        va_end(rest);                                                                                   \
        mode;                                                                                           \
    })

static int open_at(int folder, const char *path, int flags, mode_t mode) {
    if (path) QUIETLY(before_open(folder, path, flags));
    return opened(REAL(openat)(folder, PINNED(path), flags, mode), path, flags);
}

/* Both platforms have 64 bits, so a function's 64 form is the same. A fortified program calls the _2 forms. */
#define OPENS(suffix)                                                                                   \
    WRAPPER int open##suffix(const char *path, int flags, ...) {                                        \
        if (needs_device(path, __builtin_return_address(0))) return REAL(openat)(AT_FDCWD, path, flags, 0); \
        return open_at(AT_FDCWD, path, flags, MODE(flags));                                             \
    }                                                                                                   \
    WRAPPER int openat##suffix(int folder, const char *path, int flags, ...) {                          \
        return open_at(folder, path, flags, MODE(flags));                                               \
    }                                                                                                   \
    WRAPPER int __open##suffix##_2(const char *path, int flags) { return open_at(AT_FDCWD, path, flags, 0); } \
    WRAPPER int __openat##suffix##_2(int folder, const char *path, int flags) {                         \
        return open_at(folder, path, flags, 0);                                                         \
    }                                                                                                   \
    WRAPPER FILE *fopen##suffix(const char *path, const char *mode) {                                   \
        if (path) QUIETLY(before_open(AT_FDCWD, path, flags_of(mode)));                                 \
        return opened_stream(REAL(fopen)(PINNED(path), mode), path, mode);                              \
    }                                                                                                   \
    WRAPPER FILE *freopen##suffix(const char *path, const char *mode, FILE *stream) {                   \
        return opened_stream(REAL(freopen)(path, mode, stream), path, mode);                            \
    }

static int flags_of(const char *mode) {
    int access = strchr(mode, '+') ? O_RDWR : *mode == 'r' ? O_RDONLY : O_WRONLY;
    /* A stream's reads do not pass through read(), so "a+" counts as opening to update. */
    return access | (*mode == 'w' ? O_TRUNC : *mode == 'a' && access == O_WRONLY ? O_APPEND : 0);
}

static FILE *opened_stream(FILE *stream, const char *path, const char *mode) {
    if (stream) opened(fileno(stream), path, flags_of(mode));
    return stream;
}

OPENS()
OPENS(64)

/* Python's shutil opens a file and has the kernel copy it. The program never sees those bytes. */
static void forget_read(int file) {
    struct stat status;
    if (newest_read && status_of(file, &status) && is_in_working_copy(&status) && status.st_ino == newest_read &&
        !is_packing()) {
        note("copied", status.st_ino, file);
        unlink(note_name("read", status.st_ino).path);
        newest_read = 0;
    }
}

WRAPPER ssize_t sendfile64(int to, int from, off64_t *offset, size_t count) {
    QUIETLY(forget_read(from));
    return syscall(SYS_sendfile, to, from, offset, count);
}

WRAPPER ssize_t sendfile(int to, int from, off_t *offset, size_t count) { return sendfile64(to, from, offset, count); }

/* Dates tell sealed files from others, so a file neither loses nor gains the sealed one unnoticed. */
static int set_dates(int folder, const char *path, const struct timespec dates[2], int flags) {
    struct stat status;
    struct timespec later[2];
    bool gets_sealed_date = dates && dates[1].tv_sec == SEALED_DATE;
    if (tracing && (path ? status_at(folder, path, &status) : status_of(folder, &status))) {
        if (is_sealed(&status) && !gets_sealed_date)
            QUIETLY(if (path) note_path("touched", status.st_ino, folder, path);
                    else note("touched", status.st_ino, folder));
        else if (!is_sealed(&status) && gets_sealed_date) { /* as `cp -p` asks for a copy */
            later[0] = dates[0];
            later[1] = (struct timespec){SEALED_DATE + 1, 0};
            dates = later;
        }
    }
    return syscall(SYS_utimensat, folder, path, dates, flags);
}

WRAPPER int utimensat(int folder, const char *path, const struct timespec dates[2], int flags) {
    return set_dates(folder, path, dates, flags);
}

WRAPPER int futimens(int file, const struct timespec dates[2]) { return set_dates(file, NULL, dates, 0); }
