# Builds the library with the locked compilers: mlperf run --registry images/preload
workloads:
  preload:
    environment: environment.yml
    command: bash build.sh .
    deterministic: [linux-64.so, linux-aarch64.so]
  diagnosis:
    environment: environment.yml
    command: bash -c 'cp build.sh diagnosis && bash diagnosis/build.sh diagnosis'
    deterministic: [diagnosis/linux-64.so, diagnosis/linux-aarch64.so]
