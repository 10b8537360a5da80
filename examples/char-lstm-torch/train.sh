#!/usr/bin/env bash
# Usage: bash train.sh [options of train.py]
set -euo pipefail
mkdir -p checkpoints

# The corpus is the help text that comes with Python, without its table rules and blank lines.
python -c 'from pydoc_data.topics import topics; print(*topics.values())' |
  grep '[a-z]' | sed -E 's/ +/ /g; s/^ //' > /tmp/corpus.txt

python train.py /tmp/corpus.txt "$@" | tee checkpoints/log.txt
awk '/held-out/ { printf "bits per character: %.4f\n", $NF / log(2) }' checkpoints/log.txt
