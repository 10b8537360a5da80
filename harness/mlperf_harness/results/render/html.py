"""Self-contained pages, from the templates beside this file.

A page extends `base.html` and fills its `title` and `content` blocks. Its own CSS goes in the `style`
block: the Content-Security-Policy allows that one stylesheet, and no `style` attribute or script.
"""

import base64
import hashlib
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.util import cache_from_source
from pathlib import Path
from urllib.parse import quote

import jinja2
from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined
from jinja2.bccache import Bucket
from markupsafe import Markup, escape

from mlperf_harness.host.console import printable
from mlperf_harness.results.render import numbers
from mlperf_harness.results.render.chart import figure

_URL = re.compile(r"""(https?://[^\s<>"]*[^\s<>"'.,;:)])""")


def render(template_name: str, /, **context: object) -> str:
    return printable(_environment().get_template(template_name).render(context))


def link(text: str) -> Markup:
    """Text in which each http(s) URL is a link that shows where it leads."""
    anchor = Markup('<a href="{0}" rel="noreferrer">{0}</a>')
    parts = enumerate(_URL.split(text))
    return Markup().join(anchor.format(part) if index % 2 else escape(part) for index, part in parts)


def local_url(path: str) -> str:
    """A link to a file near the page. No file name can make it name a scheme or a host."""
    return "./" + quote(path, errors="surrogateescape")


def _csp_hash(stylesheet: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(stylesheet.encode()).digest()).decode()


class _CompiledTemplates(FileSystemBytecodeCache):
    """Keeps compiled templates where Python keeps this module's bytecode, since they are code like it.

    jinja2 notices when a template changes. The file's name stands for jinja2's version and for our settings.
    """

    def __init__(self) -> None:
        settings = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:16]
        pattern = f"%s.{sys.implementation.cache_tag}.{jinja2.__version__}.{settings}.jinja"
        super().__init__(str(Path(cache_from_source(__file__)).parent), pattern)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(
            Exception
        ):  # a damaged file can raise anything, and the template is then compiled again
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):  # the installation may be read-only
                super().dump_bytecode(bucket)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        optimized=False,  # a page is rendered once, so compiling it is most of the cost
        bytecode_cache=_CompiledTemplates(),
    )
    environment.filters.update(
        number=numbers.number,
        against=numbers.against,
        bytes=numbers.size,
        seconds=numbers.seconds,
        link=link,
        local_url=local_url,
        chart=figure,
        csp_hash=_csp_hash,
    )
    return environment
