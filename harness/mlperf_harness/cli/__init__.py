"""The `mlperf` command. Each command parses, calls a library function, and prints."""
