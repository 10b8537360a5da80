#!/usr/bin/env bash
# Builds the library for both platforms into the folder $1, with the compilers of environment.yml on PATH.
set -euo pipefail
target=$(realpath "$1")
cd "$(dirname "$0")"
export LC_ALL=C
for pair in x86_64:linux-64 aarch64:linux-aarch64; do
  tools=${pair%:*}-conda-linux-gnu
  library=$target/${pair#*:}.so
  # On Arm, gcc would call libgcc for each atomic operation, and the library is not linked with that.
  atomics=$([ "${pair%:*}" != aarch64 ] || echo -mno-outline-atomics)
  "$tools-gcc" $atomics -std=gnu11 -O2 -Wall -Wextra -Werror -fPIC -fvisibility=hidden -U_FORTIFY_SOURCE \
    -fno-delete-null-pointer-checks -r ./*.c -o "$library.o"
  # gcc would link with a search path that names the folder in which it is installed.
  # Without libc among its inputs, the library asks for no version of it, and so loads in old images too.
  "$tools-ld" -shared -s -z now -z noseparate-code -z norelro -Bsymbolic --eh-frame-hdr \
    "$library.o" "$("$tools-gcc" -print-sysroot)/lib64/libdl.so.2" -o "$library"
  rm "$library.o"
  chmod 644 "$library"
done
