# Builds the library with the locked compilers: mlperf run --registry images/preload
workloads:
  preload:
    environment: environment.yml
    command: bash build.sh .
    deterministic: [linux-64.so, linux-aarch64.so]
