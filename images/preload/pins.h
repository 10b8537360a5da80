/* What the files of the pinned machine share. Without the file PINS, each of their wrappers changes nothing. */
#pragma once
#include "preload.h"
#include <stdint.h>

#define CPUS "/sys/devices/system/cpu/"
#define PINS "/job/pins" /* a Pins, as execution/pins.py writes it */

typedef struct {
    uint32_t words[8];
} Key;

typedef struct {
    Key key; /* from the run's seed and the container's name */
    uint32_t cores;
} Pins;

/* NULL in a step that is not pinned, and in the launcher, which reports the real machine. */
const Pins *pins(void);

/* Fills `bytes` from this thread's stream. False if it has none, so that real entropy must be used. */
bool draw(void *bytes, size_t count);

/* The file name of the program or library that holds this code, or "" for the program itself. */
const char *library_at(const void *code);

/* A file that holds what the pinned machine shows in place of the one that was opened, or -1. */
int cores_file(int real, const char *path);

/* As the system calls. */
long get_affinity(pid_t pid, size_t size, void *mask);
long set_affinity(pid_t pid, size_t size, const void *mask);

/* Threads that spin while they wait would starve each other. */
void wait_politely_if_fewer_cores_than(uint32_t cores);

/* In bash, the command that it is forking for, before any expansion. Otherwise NULL. */
const char *bash_command(void);
void seed_subshell(void);

#define THREAD_LOCAL static __thread __attribute__((tls_model("initial-exec")))
/* Like REAL. Before glibc 2.34 these are in libpthread, which a program may have loaded only for one library. */
#define THREADING(name) (REAL(name) ?: (__typeof__(&name))dlsym(dlopen("libpthread.so.0", RTLD_LAZY), #name))
#define CALLER __builtin_return_address(0)

/* A system call that bypasses every wrapper. Allocators call syscall() as they start, when dlsym cannot be used. */
static inline long kernel(long number, long a, long b, long c, long d, long e, long f) {
#ifdef __x86_64__
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    long answer = number;
    __asm__ volatile("syscall"
                     : "+a"(answer)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
#else
    register long x8 __asm__("x8") = number, answer __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c,
                     x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = f;
    __asm__ volatile("svc 0" : "+r"(answer) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
#endif
    long result = answer;
    return (unsigned long)result > -4096UL ? (errno = -result, -1) : result;
}

#define KERNEL(name, ...) KERNEL_(SYS_##name, ##__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)
#define KERNEL_(number, a, b, c, d, e, f, ...) \
    kernel(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* A new file in memory, to be filled and then shown in place of another. */
static inline int memory_file(const char *name) { return KERNEL(memfd_create, name, 1 /* MFD_CLOEXEC */); }

/* Unlike dprintf, it allocates nothing. */
#define write_text(file, ...)                               \
    ({                                                      \
        char formatted[4096];                               \
        snprintf(formatted, sizeof formatted, __VA_ARGS__); \
        KERNEL(write, file, formatted, strlen(formatted));  \
    })
