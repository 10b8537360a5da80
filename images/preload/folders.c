/* Lists every folder in the order of its names' bytes, whatever file system holds it. */
#include "pins.h"
#include <dirent.h>
#include <stddef.h>
#include <stdlib.h>

/* Both platforms have 64 bits, so a function's 64 form is the same. */
typedef struct dirent64 Entry;

typedef struct {
    Entry **entries;
    size_t count, room, next;
} Listing;

/* By the folder's descriptor, so that no lock is needed. Only the pages in use take memory. */
#define MOST_DESCRIPTORS (1 << 20)
static Listing *listings[MOST_DESCRIPTORS];

static Listing **slot_of(DIR *folder) {
    int file = folder && pins() ? dirfd(folder) : -1;
    return file >= 0 && file < MOST_DESCRIPTORS ? &listings[file] : NULL;
}

static void forget(Listing **slot) {
    if (!slot || !*slot) return;
    for (size_t i = 0; i < (*slot)->count; i++) free((*slot)->entries[i]);
    free((*slot)->entries);
    free(*slot);
    *slot = NULL;
}

static bool add(Listing *listing, const Entry *entry) {
    if (listing->count == listing->room) {
        Entry **more = realloc(listing->entries, (listing->room = 2 * listing->room + 32) * sizeof *more);
        if (!more) return false;
        listing->entries = more;
    }
    Entry *copy = malloc(entry->d_reclen);
    if (copy) listing->entries[listing->count++] = memcpy(copy, entry, entry->d_reclen);
    return copy;
}

static int by_name(const Entry **first, const Entry **second) { return strcmp((*first)->d_name, (*second)->d_name); }

static bool is_core(const Entry *entry) {
    return !strncmp(entry->d_name, "cpu", 3) && entry->d_name[3] >= '0' && entry->d_name[3] <= '9';
}

static bool lists_cores(DIR *folder, const Entry *entry) {
    struct stat opened, cores;
    return is_core(entry) && !KERNEL(fstat, dirfd(folder), &opened) && !KERNEL(newfstatat, AT_FDCWD, CPUS, &cores, 0) &&
           opened.st_dev == cores.st_dev && opened.st_ino == cores.st_ino;
}

/* The shown cores take the place of the real ones. */
static bool add_cores(Listing *listing, const Entry *real) {
    Entry entry = {.d_ino = real->d_ino, .d_reclen = sizeof entry, .d_type = DT_DIR};
    for (uint32_t core = 0; core < pins()->cores && !strcmp(real->d_name, "cpu0"); core++)
        if (sprintf(entry.d_name, "cpu%u", core), !add(listing, &entry)) return false;
    return true;
}

/* Reads the whole folder the first time. If that fails, errno says why. */
static Listing *listing_of(DIR *folder, Listing **slot) {
    if (*slot || !(*slot = calloc(1, sizeof **slot))) return *slot;
    int before = errno;
    for (Entry *entry; errno = 0, entry = (Entry *)REAL(readdir)(folder);)
        if (!(lists_cores(folder, entry) ? add_cores : add)(*slot, entry)) break;
    if (errno) {
        QUIETLY(forget(slot));
        return NULL;
    }
    qsort((*slot)->entries, (*slot)->count, sizeof(Entry *), (__compar_fn_t)by_name);
    errno = before;
    return *slot;
}

WRAPPER Entry *readdir64(DIR *folder) {
    Listing **slot = slot_of(folder);
    if (!slot) return (Entry *)REAL(readdir)(folder);
    Listing *listing = listing_of(folder, slot);
    return listing && listing->next < listing->count ? listing->entries[listing->next++] : NULL;
}

WRAPPER struct dirent *readdir(DIR *folder) { return (struct dirent *)readdir64(folder); }

static int read_into(DIR *folder, void *entry, void *result) {
    int error;
    Entry *found;
    QUIETLY(errno = 0; found = readdir64(folder); error = errno);
    *(void **)result = found ? memcpy(entry, found, offsetof(Entry, d_name) + strlen(found->d_name) + 1) : NULL;
    return error;
}

WRAPPER int readdir_r(DIR *folder, struct dirent *entry, struct dirent **result) {
    return read_into(folder, entry, result);
}

WRAPPER int readdir64_r(DIR *folder, Entry *entry, Entry **result) { return read_into(folder, entry, result); }

WRAPPER void rewinddir(DIR *folder) {
    forget(slot_of(folder));
    REAL(rewinddir)(folder);
}

WRAPPER int closedir(DIR *folder) {
    forget(slot_of(folder));
    return REAL(closedir)(folder);
}

/* A descriptor may have been closed behind its folder's back, and then have come to name another. */
static DIR *opened(DIR *folder) {
    forget(slot_of(folder));
    return folder;
}

WRAPPER DIR *opendir(const char *path) { return opened(REAL(opendir)(PINNED(path))); }

WRAPPER DIR *fdopendir(int file) { return opened(REAL(fdopendir)(file)); }

WRAPPER long telldir(DIR *folder) {
    Listing **slot = slot_of(folder);
    return !slot ? REAL(telldir)(folder) : *slot ? (long)(*slot)->next : 0;
}

WRAPPER void seekdir(DIR *folder, long position) {
    Listing **slot = slot_of(folder);
    if (!slot) REAL(seekdir)(folder, position);
    else if (listing_of(folder, slot)) (*slot)->next = position;
}

WRAPPER int scandir64(const char *path, Entry ***entries, int (*wanted)(const Entry *),
                      int (*order)(const Entry **, const Entry **)) {
    return REAL(scandir)(path, (void *)entries, (void *)wanted, (void *)(!order && pins() ? by_name : order));
}

WRAPPER int scandir(const char *path, struct dirent ***entries, int (*wanted)(const struct dirent *),
                    int (*order)(const struct dirent **, const struct dirent **)) {
    return scandir64(path, (void *)entries, (void *)wanted, (void *)order);
}
