// enter FILTER VARIABLES PROGRAM ARGUMENT...: become PROGRAM, under a system call filter and with exactly the given
// variables. Apptainer can do neither by itself. FILTER holds a BPF program, and VARIABLES holds NAME=VALUE\0 for each.
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "kernel.h"

static struct sock_filter rules[BPF_MAXINSNS];
static char text[1 << 21], *variables[1 << 16];

// The size of the file, or -1 if it cannot be read or does not fit.
static long read_file(const char *path, void *buffer, long room) {
  long file = CALL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC), size = 0, count;
  while ((count = CALL(read, file, (char *)buffer + size, room - size)) > 0) size += count;
  return count < 0 || size == room ? -1 : size;
}

static int refuse(const char *why) {
  print(2, "mlperf: ");
  print(2, why);
  print(2, "\n");
  return 126;
}

static int run(char **arguments) {
  if (!arguments[1] || !arguments[2] || !arguments[3]) return refuse("the container has no command.");
  long filter_size = read_file(arguments[1], rules, sizeof rules), size = read_file(arguments[2], text, sizeof text);
  if (filter_size < 0 || size < 0) return refuse("the container's filter or variables cannot be read.");
  unsigned long count = 0;
  for (char *next = text; next < text + size; next += length(next) + 1) {
    if (count + 1 == sizeof variables / sizeof *variables) return refuse("the container has too many variables.");
    variables[count++] = next;
  }
  struct sock_fprog filter = {filter_size / sizeof *rules, rules};
  if (CALL(prctl, PR_SET_NO_NEW_PRIVS, 1) < 0 || CALL(prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
    return refuse("the kernel refuses the system call filter.");
  long error = CALL(execve, arguments[3], arguments + 3, variables);
  return refuse(error == -ENOEXEC ? "exec format error." : "the container's first program cannot be started.");
}
