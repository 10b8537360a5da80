// probe SOCKET: try what a container must and must not be able to do, and print the findings as JSON.
// SOCKET is the name of an abstract socket on which the harness listens, outside the container.
#include <fcntl.h>
#include <linux/capability.h>
#include <linux/prctl.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>
#include <sys/un.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "kernel.h"

static int opens(const char *path, int flags) { return CALL(openat, AT_FDCWD, path, flags, 0644) >= 0; }

static int creates(const char *path) { return opens(path, O_WRONLY | O_CREAT); }

static int shares_the_hosts_network(const char *name) {
  static struct sockaddr_un address;
  long size = 0;
  address.sun_family = AF_UNIX;
  for (; name[size] && size < 100; size++) address.sun_path[size + 1] = name[size];
  return CALL(connect, CALL(socket, AF_UNIX, SOCK_STREAM), &address, sizeof address.sun_family + 1 + size) == 0;
}

static int has_an_address_beyond_loopback(void) {
  static struct ifreq interfaces[16];
  struct ifconf list = {.ifc_len = sizeof interfaces, .ifc_req = interfaces};
  if (CALL(ioctl, CALL(socket, AF_INET, SOCK_DGRAM), SIOCGIFCONF, &list) < 0) return 0;
  for (unsigned i = 0; i < list.ifc_len / sizeof *interfaces; i++)
    if ((unsigned char)interfaces[i].ifr_addr.sa_data[2] != IN_LOOPBACKNET) return 1;
  return 0;
}

static int has_capabilities(void) {
  struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  static struct __user_cap_data_struct sets[2];
  return CALL(capget, &header, sets) < 0 || sets[0].permitted || sets[1].permitted;
}

// With FMA, which the same kernels use. An emulator may offer neither.
static int has_avx2(void) {
#ifdef __x86_64__
  unsigned a, b, c, d;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_FMA)) return 0;
  __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
  return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
#else
  return 0;
#endif
}

static void print_memory(void) {
  static struct sysinfo system;
  static char digits[24];
  char *first = digits + sizeof digits - 1;
  CALL(sysinfo, &system);
  unsigned long bytes = system.totalram * system.mem_unit;
  do *--first = '0' + bytes % 10;
  while (bytes /= 10);
  print(1, first);
}

static void state(const char *name, int holds) {
  print(1, "\"");
  print(1, name);
  print(1, holds ? "\": true, " : "\": false, ");
}

static int run(char **arguments) {
  if (!arguments[1]) return 2;
  print(1, "{");
  state("reads_inputs", opens("/inputs/given", O_RDONLY));
  state("writes_outputs", creates("/out/written"));
  state("no_network", !shares_the_hosts_network(arguments[1]) && !has_an_address_beyond_loopback());
  state("read_only_inputs", !creates("/inputs/given") && !creates("/inputs/new") && !creates("/job/new"));
  state("read_only_image", !creates("/new") && !creates("/opt/code/new"));
  state("no_capabilities", !has_capabilities());
  state("no_new_privileges", CALL(prctl, PR_GET_NO_NEW_PRIVS) == 1);
  state("system_call_filter", CALL(prctl, PR_GET_SECCOMP) == 2);
  state("avx2", has_avx2());
  state("gpu", opens("/dev/dxg", O_RDWR) || (opens("/dev/nvidiactl", O_RDWR) && opens("/dev/nvidia-uvm", O_RDWR)));
  print(1, "\"memory_bytes\": ");
  print_memory();
  print(1, "}\n");
  return 0;
}
