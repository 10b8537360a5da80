/* Shows a machine with the recipe's number of cores, numbered from 0, each with one hardware thread. */
#include "pins.h"
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/sysinfo.h>

typedef struct {
    cpu_set_t sets[8]; /* as many cores as Linux can have */
} Mask;

/* The cores that this process really had before it first chose among them. */
static const Mask *real_cores(void) {
    static Mask real;
    if (!CPU_COUNT_S(sizeof real, real.sets)) KERNEL(sched_getaffinity, 0, sizeof real, &real);
    return &real;
}

void wait_politely_if_fewer_cores_than(uint32_t cores) {
    if ((uint32_t)CPU_COUNT_S(sizeof(Mask), real_cores()->sets) >= cores) return;
    setenv("OMP_WAIT_POLICY", "PASSIVE", false);
    setenv("OPENBLAS_THREAD_TIMEOUT", "4", false);
}

long get_affinity(pid_t pid, size_t size, void *mask) {
    Mask real;
    if (!pins()) return KERNEL(sched_getaffinity, pid, size, mask);
    if (KERNEL(sched_getaffinity, pid, sizeof real, &real) < 0) return -1;
    size_t used = (pins()->cores + 63) / 64 * 8;
    if (size < used) return errno = EINVAL, -1;
    memset(mask, 0, size);
    for (uint32_t core = 0; core < pins()->cores; core++) CPU_SET_S(core, size, (cpu_set_t *)mask);
    return used;
}

/* The real cores that stand for some of the shown ones. Choosing them all leaves the kernel every real one. */
static Mask as_real(size_t size, const cpu_set_t *shown) {
    const Mask *real = real_cores();
    uint32_t count = CPU_COUNT_S(sizeof *real, real->sets), wanted = 0, position = 0;
    Mask chosen = {0};
    for (size_t core = 0; core < 8 * sizeof *real; core++) {
        if (!CPU_ISSET_S(core, sizeof *real, real->sets)) continue;
        for (uint32_t alias = position++; alias < pins()->cores; alias += count)
            if (CPU_ISSET_S(alias, size, shown)) CPU_SET_S(core, sizeof chosen, chosen.sets), wanted++;
    }
    return wanted == pins()->cores ? *real : chosen;
}

long set_affinity(pid_t pid, size_t size, const void *mask) {
    if (!pins() || !mask) return KERNEL(sched_setaffinity, pid, size, mask);
    Mask real = as_real(size, mask);
    return KERNEL(sched_setaffinity, pid, sizeof real, &real);
}

WRAPPER int sched_getaffinity(pid_t pid, size_t size, cpu_set_t *mask) {
    long used = get_affinity(pid, size, mask);
    if (used < 0) return -1;
    memset((char *)mask + used, 0, size - used);
    return 0;
}

WRAPPER int sched_setaffinity(pid_t pid, size_t size, const cpu_set_t *mask) { return set_affinity(pid, size, mask); }

WRAPPER int pthread_getaffinity_np(pthread_t id, size_t size, cpu_set_t *mask) {
    if (!pins()) return THREADING(pthread_getaffinity_np)(id, size, mask);
    return get_affinity(0, size, mask) < 0 ? errno : 0;
}

WRAPPER int pthread_setaffinity_np(pthread_t id, size_t size, const cpu_set_t *mask) {
    if (!pins()) return THREADING(pthread_setaffinity_np)(id, size, mask);
    return THREADING(pthread_setaffinity_np)(id, sizeof(Mask), as_real(size, mask).sets);
}

WRAPPER int pthread_attr_setaffinity_np(pthread_attr_t *attributes, size_t size, const cpu_set_t *mask) {
    if (!pins() || !size) return THREADING(pthread_attr_setaffinity_np)(attributes, size, mask);
    return THREADING(pthread_attr_setaffinity_np)(attributes, sizeof(Mask), as_real(size, mask).sets);
}

/* Programs use it as an index into an array that has an entry for each core. */
WRAPPER int sched_getcpu(void) {
    int core = REAL(sched_getcpu)();
    return core >= 0 && pins() ? core % (int)pins()->cores : core;
}

__attribute__((weak)) long __sysconf(int name); /* glibc's own, found without dlsym, since allocators call this */

WRAPPER long sysconf(int name) {
    if ((name == _SC_NPROCESSORS_ONLN || name == _SC_NPROCESSORS_CONF) && pins()) return pins()->cores;
    return __sysconf ? __sysconf(name) : REAL(sysconf)(name);
}

WRAPPER int get_nprocs(void) { return sysconf(_SC_NPROCESSORS_ONLN); }

WRAPPER int get_nprocs_conf(void) { return sysconf(_SC_NPROCESSORS_CONF); }

/* In a path such as CPUS "cpu3/topology", the number of the core, and what follows it. Otherwise -1. */
static long core_in(const char *path, char **rest) {
    size_t length = sizeof CPUS "cpu" - 1;
    bool has_core = path && !strncmp(path, CPUS "cpu", length) && path[length] >= '0' && path[length] <= '9';
    return has_core && pins() ? strtol(path + length, rest, 10) : -1;
}

/* Every shown core has the folder of the first real one. */
const char *pinned_path(const char *path, char spare[static SPARE_PATH]) {
    char *rest;
    long core = core_in(path, &rest);
    if (core < 0) return path;
    return snprintf(spare, SPARE_PATH, CPUS "%s%s", core < pins()->cores ? "cpu0" : "absent", rest) < SPARE_PATH ? spare
                                                                                                                 : path;
}

/* Python's glob, with which psutil counts cores, checks each path in one of these ways. */
WRAPPER int lstat64(const char *path, struct stat64 *status) {
    return KERNEL(newfstatat, AT_FDCWD, PINNED(path), status, AT_SYMLINK_NOFOLLOW);
}

WRAPPER int __lxstat64(int version, const char *path, struct stat64 *status) {
    (void)version;
    return lstat64(path, status);
}

/* The first real core's paragraph, once for each shown core. */
static void write_cpuinfo(int file, int real, uint32_t cores) {
    static const char *const NUMBERED[] = {"processor", "core id", "apicid", "initial apicid"};
    char text[8192];
    size_t length = 0;
    for (long got; length < sizeof text - 1 && (got = KERNEL(read, real, text + length, sizeof text - 1 - length)) > 0;)
        length += got;
    text[length] = 0;
    const char *end = strstr(text, "\n\n") ?: text + length;
    for (uint32_t core = 0; core < cores; core++) {
        for (const char *line = text; line < end; line += strcspn(line, "\n") + 1) {
            int label = strcspn(line, ":\n");
            long value = !strncmp(line, "siblings", 8) || !strncmp(line, "cpu cores", 9) ? cores
                         : !strncmp(line, "physical id", 11)                             ? 0
                                                                                         : -1L;
            for (size_t i = 0; i < sizeof NUMBERED / sizeof *NUMBERED; i++)
                if (!strncmp(line, NUMBERED[i], strlen(NUMBERED[i]))) value = core;
            if (value < 0) write_text(file, "%.*s\n", (int)strcspn(line, "\n"), line);
            else write_text(file, "%.*s: %ld\n", label, line, value);
        }
        write_text(file, "\n");
    }
}

static bool ends_among(const char *path, const char *names) { return is_among(basename(path), names); }

int cores_file(int real, const char *path) {
    if (strncmp(path, "/sys/", 5) && strcmp(path, "/proc/cpuinfo")) return -1;
    char *rest;
    uint32_t cores = pins()->cores;
    long core = core_in(path, &rest);
    bool in_cgroup = !strncmp(path, "/sys/fs/cgroup/", 15), in_topology = core >= 0 && !strncmp(rest, "/topology/", 10);
    bool lists_all = (in_cgroup && ends_among(path, " cpuset.cpus cpuset.cpus.effective cpuset.effective_cpus ")) ||
                     (in_topology && ends_among(path, " core_siblings_list package_cpus_list ")) ||
                     (basename(path) == path + sizeof CPUS - 1 && !strncmp(path, CPUS, sizeof CPUS - 1) &&
                      ends_among(path, " online present possible "));
    int file = memory_file("cores");
    if (!strcmp(path, "/proc/cpuinfo")) write_cpuinfo(file, real, cores);
    else if (lists_all) write_text(file, cores > 1 ? "0-%u\n" : "0\n", cores - 1);
    else if (in_topology && ends_among(path, " core_id core_cpus_list thread_siblings_list "))
        write_text(file, "%ld\n", core);
    else if (in_topology && ends_among(path, " physical_package_id ")) write_text(file, "0\n");
    else if (in_cgroup && ends_among(path, " cpu.max ")) write_text(file, "max 100000\n");
    else if (in_cgroup && ends_among(path, " cpu.cfs_quota_us ")) write_text(file, "-1\n");
    else return KERNEL(close, file), -1;
    return file;
}
