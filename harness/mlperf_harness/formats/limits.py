"""The sizes past which input is refused. docs/limits.md states them for users."""

KIB, MIB, GIB = 2**10, 2**20, 2**30

YAML_BYTES = 2 * MIB
YAML_NODES = 200_000  # after aliases are expanded
YAML_DEPTH = 50
JSON_BYTES = 64 * MIB
TEXT_BYTES = 64 * MIB  # metrics files, trust lists, requirements files
LOG_BYTES = 64 * MIB  # for each step
EVENTS = 200_000  # for each step
OUTPUT_BYTES = 64 * GIB
OUTPUT_FILES = 20_000
CODE_BYTES = 512 * MIB
CODE_FILES = 20_000
DATASET_FILES = 4_000_000
LISTED_FILES = 1000  # a local dataset with more is pinned by one hash
DOWNLOADS = 4000  # pinned for one workload
REQUESTS = 200_000  # for each step
ARCHIVE_BYTES = 256 * GIB  # unpacked
ARCHIVE_MEMBERS = 250_000
ARCHIVE_RATIO = 200  # unpacked to packed size, once past ARCHIVE_RATIO_FLOOR
ARCHIVE_RATIO_FLOOR = 256 * MIB
PATH_DEPTH = 64
PATH_LENGTH = 1024
SWEEP_RUNS = 10_000
INSTANCES = 10_000  # of all of a workload's stages
STAGES = 200
DECLARED_OUTPUTS = 100_000  # of all instances
FOREACH_LISTS = 20
CLAIMS = 500
