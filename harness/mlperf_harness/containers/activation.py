"""Find out which variables conda's activation scripts set, by running them once in a container."""

import json
from dataclasses import replace

from mlperf_harness.containers.builders import builder_key
from mlperf_harness.containers.engine import Container, Engine
from mlperf_harness.containers.parts import listing
from mlperf_harness.containers.step import lay_out, run_container
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.image import ACTIVATE, Image
from mlperf_harness.formats.limits import GIB, MIB
from mlperf_harness.formats.workloads import Limits
from mlperf_harness.host.files import list_tree, read_bytes
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.scratch import scratch, write_file

_SCRIPTS = "opt/env/etc/conda/activate.d/"
_SAVE = (
    "import os, sys; open(sys.argv[1], 'wb').write(b'\\0'.join(map(b'='.join, os.environb.items())));"
    " sys.argv[2:] and os.execv(sys.argv[2], sys.argv[2:])"
)
_THE_SHELLS_OWN = ("_", "OLDPWD", "PWD", "SHLVL")


def activated(image: Image, engine: Engine) -> Image:
    """The image with its activation's variables. Layer format 1 never ran those scripts."""
    if image.layer_format == 1:
        return image
    name = f"{builder_key(image.layer_format)}-activation-{image.layers[0].removeprefix('sha256:')}"
    note = cache_dir() / "derived" / name
    try:
        variables = json.loads(note.read_bytes())
    except (FileNotFoundError, ValueError):
        has_scripts = any(entry.path.startswith(_SCRIPTS) for entry in listing(image.layers[0]))
        variables = _run_scripts(replace(image, layers=image.layers[:1]), engine) if has_scripts else {}
        write_file(note, json.dumps(variables))
    return replace(image, activation=tuple(sorted(variables.items())))


def _run_scripts(image: Image, engine: Engine) -> dict[str, str]:
    engine.load(image)
    save = ("/opt/env/bin/python", "-IS", "-c", _SAVE)
    with scratch() as folder:
        lay_out(folder, {})
        command = (*save, "/out/before", ACTIVATE, *save, "/out/after")
        container = Container(image, command, {}, "/tmp", folder, Limits(memory=GIB, seconds=600))
        run_container(engine, container, "Running conda's activation scripts", folder / "logs", "activate")
        if not {"before", "after"} <= list_tree(folder / "out").files.keys():
            raise CheckError("One of the packages' activation scripts ended the shell that ran it.")
        before, after = (
            set(read_bytes(folder / "out" / name, MIB).decode(errors="replace").split("\0"))
            for name in ("before", "after")
        )
    changed = (line.partition("=") for line in after - before)
    return {name: value for name, _, value in changed if name.isidentifier() and name not in _THE_SHELLS_OWN}
