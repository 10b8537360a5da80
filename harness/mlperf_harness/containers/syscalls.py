"""Seccomp filters: one for the engines that bring none, and one for a process that may only compute.

The first refuses what Docker's default profile refuses. No workload needs these calls, and they are where most
escapes from a container begin. Calls that are newer than this table seem not to exist, as on an older kernel, so that
the C library falls back to older ones.
"""

import errno
import struct

from mlperf_harness.formats.recipe import Platform

_REFUSED = {  # the numbers on x86-64 and on Arm
    "acct": (163, 89),
    "add_key": (248, 217),
    "bpf": (321, 280),
    "chroot": (161, 51),
    "clock_settime": (227, 112),
    "create_module": (174, None),
    "delete_module": (176, 106),
    "fanotify_init": (300, 262),
    "finit_module": (313, 273),
    "fsconfig": (431, 431),
    "fsmount": (432, 432),
    "fsopen": (430, 430),
    "fspick": (433, 433),
    "get_kernel_syms": (177, None),
    "get_mempolicy": (239, 236),
    "init_module": (175, 105),
    "io_uring_enter": (426, 426),
    "io_uring_register": (427, 427),
    "io_uring_setup": (425, 425),
    "ioperm": (173, None),
    "iopl": (172, None),
    "kcmp": (312, 272),
    "kexec_file_load": (320, 294),
    "kexec_load": (246, 104),
    "keyctl": (250, 219),
    "lookup_dcookie": (212, 18),
    "mbind": (237, 235),
    "migrate_pages": (256, 238),
    "mount": (165, 40),
    "mount_setattr": (442, 442),
    "move_mount": (429, 429),
    "move_pages": (279, 239),
    "nfsservctl": (180, 42),
    "open_by_handle_at": (304, None),
    "open_tree": (428, 428),
    "perf_event_open": (298, 241),
    "pidfd_getfd": (438, 438),
    "pivot_root": (155, 41),
    "process_madvise": (440, 440),
    "query_module": (178, None),
    "quotactl": (179, 60),
    "quotactl_fd": (443, 443),
    "reboot": (169, 142),
    "request_key": (249, 218),
    "set_mempolicy": (238, 237),
    "set_mempolicy_home_node": (450, 450),
    "setdomainname": (171, 162),
    "sethostname": (170, 161),
    "setns": (308, 268),
    "settimeofday": (164, 170),
    "swapoff": (168, 225),
    "swapon": (167, 224),
    "_sysctl": (156, None),
    "sysfs": (139, None),
    "syslog": (103, 116),
    "umount2": (166, 39),
    "unshare": (272, 97),
    "uselib": (134, None),
    "userfaultfd": (323, 282),
    "ustat": (136, None),
    "vhangup": (153, 58),
}
_COMPUTING = {
    "brk": (12, 214),
    "exit_group": (231, 94),
    "mmap": (9, 222),
    "mremap": (25, 216),
    "munmap": (11, 215),
    "write": (1, 64),
}
_CLONE, _SOCKET, _PERSONALITY = (56, 220), (41, 198), (135, 92)
_CLONE3, _NEWEST = 435, 456
_ARCHITECTURES: dict[Platform, int] = {"linux-64": 0xC000003E, "linux-aarch64": 0xC00000B7}
_NEW_NAMESPACES = 0x7E020000
# Unix, IPv4, IPv6 and netlink. AF_VSOCK, for one, reaches a virtual machine's host from any network namespace.
_SOCKET_FAMILIES = (1, 2, 10, 16)
_PERSONALITIES = (0, 8, 0x20000, 0x20008, 0xFFFFFFFF)

_LOAD, _IF_EQUAL, _IF_ABOVE, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x25, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_Instruction = tuple[int, int, int, int]
"""An operation, how many instructions to skip if it holds and if it does not, and its operand."""
_ALLOW: _Instruction = (_RETURN, 0, 0, 0x7FFF0000)


def _fail(code: int) -> _Instruction:
    return (_RETURN, 0, 0, 0x00050000 | code)


def _when(test: int, operand: int, *then: _Instruction) -> list[_Instruction]:
    return [(test, 0, len(then), operand), *then]


def _only_with(number: int, first_arguments: tuple[int, ...], code: int) -> list[_Instruction]:
    allowed = [step for value in first_arguments for step in _when(_IF_EQUAL, value, _ALLOW)]
    return _when(_IF_EQUAL, number, (_LOAD, 0, 0, _FIRST_ARGUMENT), *allowed, _fail(code))


def _number_loaded(platform: Platform) -> list[_Instruction]:
    """The start of a filter. Another architecture's calls have other numbers, so they are all refused."""
    is_ours = (_IF_EQUAL, 1, 0, _ARCHITECTURES[platform])
    return [(_LOAD, 0, 0, _ARCHITECTURE), is_ours, _fail(errno.ENOSYS), (_LOAD, 0, 0, _NUMBER)]


def _assembled(program: list[_Instruction]) -> bytes:
    return b"".join(struct.pack("<HBBI", *instruction) for instruction in program)


def computing_only_filter(platform: Platform) -> bytes:
    """A BPF program that lets a process take memory, write to what it has open, and end. It cannot even wait."""
    column, program = list(_ARCHITECTURES).index(platform), _number_loaded(platform)
    for numbers in _COMPUTING.values():
        program += _when(_IF_EQUAL, numbers[column], _ALLOW)
    return _assembled(
        [*program, _fail(errno.EINVAL)]
    )  # for most other codes, the C library aborts in `futex`


def system_call_filter(platform: Platform) -> bytes:
    """A container's filter as a BPF program, for a kernel of this platform."""
    column, absent = list(_ARCHITECTURES).index(platform), _fail(errno.ENOSYS)
    program = [*_number_loaded(platform), *_when(_IF_ABOVE, _NEWEST, absent)]
    program += _when(_IF_EQUAL, _CLONE3, absent)  # whose flags lie where a filter cannot read them
    for numbers in _REFUSED.values():
        if (number := numbers[column]) is not None:
            program += _when(_IF_EQUAL, number, _fail(errno.EPERM))
    unshares = _when(_IF_ANY_BIT, _NEW_NAMESPACES, _fail(errno.EPERM))
    program += _when(_IF_EQUAL, _CLONE[column], (_LOAD, 0, 0, _FIRST_ARGUMENT), *unshares, _ALLOW)
    program += _only_with(_SOCKET[column], _SOCKET_FAMILIES, errno.EAFNOSUPPORT)
    program += _only_with(_PERSONALITY[column], _PERSONALITIES, errno.EPERM)
    return _assembled([*program, _ALLOW])
