// Linux's system calls without a C library, so that a program runs in an image that holds nothing else.
#include <asm/unistd.h>

static inline long call(long number, long a, long b, long c, long d, long e) {
#ifdef __x86_64__
  register long fourth __asm__("r10") = d, fifth __asm__("r8") = e;
  __asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(fourth), "r"(fifth) : "rcx", "r11", "memory");
  return number;
#else
  register long x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b;
  register long x2 __asm__("x2") = c, x3 __asm__("x3") = d, x4 __asm__("x4") = e;
  __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
  return x0;
#endif
}

// Returns the call's result, or its error number negated.
#define CALL(name, ...) CALL_(__NR_##name, __VA_ARGS__, 0, 0, 0, 0)
#define CALL_(number, a, b, c, d, e, ...) call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e))

static inline long length(const char *text) {
  long count = 0;
  while (text[count]) count++;
  return count;
}

static inline void print(int file, const char *text) { CALL(write, file, text, length(text)); }

static int run(char **arguments);

// The kernel leaves the number of arguments on the stack, and then the arguments.
__attribute__((used)) static void begin(long *stack) { CALL(exit_group, run((char **)(stack + 1))); }

#ifdef __x86_64__
__asm__(".text\n.globl _start\n_start: mov %rsp, %rdi\n call begin");
#else
__asm__(".text\n.globl _start\n_start: mov x0, sp\n bl begin");
#endif
