"""Layer format 2's operating system: what a script expects of a plain Linux, made of conda's packages.

Every byte here is part of the format.
"""

import struct
from collections.abc import Collection, Iterator
from typing import IO

from mlperf_harness.containers.package_layer_1 import ENV, TRIPLETS
from mlperf_harness.containers.parts import Entry, PartWriter
from mlperf_harness.formats.image import ACTIVATE, NETWORK_FILES, accounts
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.hashing import CHUNK

LOCALES = (
    *("en_US", "en_GB", "en_AU", "en_CA", "en_IN", "de_DE", "de_CH", "es_ES", "es_MX", "fr_FR", "fr_CA"),
    *(
        "it_IT",
        "nl_NL",
        "pl_PL",
        "pt_BR",
        "pt_PT",
        "ru_RU",
        "sv_SE",
        "tr_TR",
        "ja_JP",
        "ko_KR",
        "zh_CN",
        "zh_TW",
    ),
)
"""In UTF-8, beside C.UTF-8. The C library's whole collection takes 220 MB."""
LIBC_PROGRAMS = ("getconf", "getent", "iconv", "ldd", "locale")
_CATEGORIES = (
    *("CTYPE", "NUMERIC", "TIME", "COLLATE", "MONETARY", "MESSAGES/SYS_LC_MESSAGES", "ALL"),
    *("PAPER", "NAME", "ADDRESS", "TELEPHONE", "MEASUREMENT", "IDENTIFICATION"),
)
_FILES = {
    "hostname": "mlperf\n",
    **NETWORK_FILES,
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\nprotocols: files\n",
    "os-release": 'NAME="Linux"\nID=linux\nPRETTY_NAME="Linux"\n',
    "protocols": "ip 0 IP\nicmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\n",
    "timezone": "Etc/UTC\n",
    **accounts(1000, 1000),
}
_ACTIVATE = f"""#!/{ENV}/bin/bash
# Set what `conda activate` would set, and run the given command.
activate() {{ . "$mlperf_script"; }}
for mlperf_script in /{ENV}/etc/conda/activate.d/*.sh; do
  if [ -f "$mlperf_script" ]; then activate >&2; fi
done
exec "$@"
"""
_SCRIPTS_FOLDER = "usr/libexec"
_SCRIPTS = {
    "arch": "exec uname -m",
    "hostname": 'case $1 in -[iI] | --*ip-address*) echo 127.0.0.1 ;; -d | --domain) ;; *) echo "$HOSTNAME" ;; esac',
}
"""Programs of Debian's that conda-forge's coreutils lacks."""
_WITHOUT_A_SHELL = f"#!/{ENV}/bin/python -IS\nimport os, sys\nos.execvp(sys.argv[1], sys.argv[1:])\n"


def sysroot(platform: Platform) -> str:
    return f"{ENV}/{TRIPLETS[platform]}/sysroot"


def write_system(writer: PartWriter, platform: Platform, has_bash: bool) -> None:
    """All that lies outside /opt/env."""
    for folder in ("dev", "inputs", "job", "out", "proc", "sys", ENV):
        writer.folder(folder)
    writer.folder("tmp", 0o1777)
    links = {
        **dict.fromkeys(("bin", "usr/bin", "usr/local/bin"), f"/{ENV}/bin"),
        **dict.fromkeys(("lib", "lib64"), f"/{sysroot(platform)}/lib64"),
        "usr/lib/locale": f"/{sysroot(platform)}/usr/lib64/locale",
        "usr/lib64/gconv": f"/{sysroot(platform)}/usr/lib64/gconv",
        "usr/share/zoneinfo": f"/{ENV}/share/zoneinfo",
        "etc/localtime": "/usr/share/zoneinfo/Etc/UTC",
        "etc/mtab": "/proc/mounts",
        "etc/ssl/certs/ca-certificates.crt": f"/{ENV}/ssl/cacert.pem",
        "var/tmp": "/tmp",  # so that one limit holds for both
    }
    for path, target in links.items():
        writer.link(path, target)
    for name, text in _FILES.items():
        writer.text(f"etc/{name}", text.encode())
    for name, script in _SCRIPTS.items() if has_bash else ():
        writer.text(f"{_SCRIPTS_FOLDER}/{name}", f"#!/bin/bash\n{script}\n".encode(), executable=True)
    writer.text(ACTIVATE[1:], (_ACTIVATE if has_bash else _WITHOUT_A_SHELL).encode(), executable=True)


def default_programs(platform: Platform, packages: Collection[str]) -> Iterator[Entry]:
    """Links that come after the packages, so that a package's own program wins."""
    if "bash" in packages:
        yield Entry(f"{ENV}/bin/sh", "link", 0o777, source="bash")  # conda-forge's bash brings none
        for name in _SCRIPTS:
            yield Entry(f"{ENV}/bin/{name}", "link", 0o777, source=f"/{_SCRIPTS_FOLDER}/{name}")
    for name in LIBC_PROGRAMS:
        yield Entry(f"{ENV}/bin/{name}", "link", 0o777, source=f"/{sysroot(platform)}/usr/bin/{name}")


def write_locales(writer: PartWriter, folder: str, archive: IO[bytes]) -> None:
    """Take `LOCALES` out of glibc's locale archive, reading it once from start to end.

    Its header locates a table of names. Each name has a record, with an offset and a size for each
    category. Locales share equal categories, which become links here.
    """
    tables = archive.read(56)
    _, _, names_at, _, names, _, _, _, records_at, _, records = struct.unpack_from("<11I", tables)
    tables += archive.read(min(records_at + records * 108, 2**24) - len(tables))
    users: dict[tuple[int, int], list[str]] = {}
    for _, name_at, record_at in struct.iter_unpack("<3I", tables[names_at : names_at + 12 * names]):
        name = tables[name_at : tables.index(b"\0", name_at)].decode() if record_at else ""
        if name.endswith(".utf8") and name.removesuffix(".utf8") in LOCALES:
            places = struct.iter_unpack("<2I", tables[record_at + 4 : record_at + 108])
            for category, place in zip(_CATEGORIES, places, strict=True):
                if category != "ALL":
                    users.setdefault(place, []).append(f"{folder}/{name}/LC_{category}")
    position = len(tables)
    for (offset, size), paths in sorted(users.items()):
        first, *others = sorted(paths)
        while position < offset and (skipped := archive.read(min(CHUNK, offset - position))):
            position += len(skipped)
        writer.file(first, archive, size)
        position += size
        for path in others:
            writer.link(path, f"/{first}")
