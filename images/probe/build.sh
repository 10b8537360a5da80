#!/usr/bin/env bash
# Builds both programs for both platforms into the folder $1, with the compilers of environment.yml on PATH.
set -euo pipefail
target=$(realpath "$1")
cd "$(dirname "$0")"
for pair in x86_64:linux-64 aarch64:linux-aarch64; do
  tools=${pair%:*}-conda-linux-gnu
  for name in probe enter; do
    program=$target/$name.${pair#*:}
    "$tools-gcc" -std=gnu11 -Os -Wall -Wextra -Werror -ffreestanding -fno-pie -fno-stack-protector \
      -fno-asynchronous-unwind-tables -fno-ident -U_FORTIFY_SOURCE -c "$name.c" -o "$program.o"
    "$tools-ld" -static -s -z noseparate-code -z noexecstack "$program.o" -o "$program"
    rm "$program.o"
    chmod 644 "$program"
  done
done
