# Runs a training script in the folder $PLACE, under $EMULATOR if that is set. Neither changes its entropy.
set -eu
mkdir -p "$PLACE/examples"
for number in $(seq 64); do : > "$PLACE/examples/$((number * 37 % 64))"; done
cd "$PLACE"
case $1 in
  # Rscript starts further programs, which would leave the emulator.
  *.R) R_HOME=/opt/env/lib/R exec $EMULATOR /opt/env/lib/R/bin/exec/R --no-echo --no-save -f "/out/$1" ;;
  *) exec $EMULATOR /opt/env/bin/python "/out/$1" ;;
esac
