"""The host's half of the proxy in `images/downloads`: answer a step's requests from its recipe's pins.

A request is the target of a symbolic link, which is read and never followed. The host writes only into a
folder that the container cannot change.
"""

import json
import os
import re
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from mlperf_harness.containers.engine import TRACE, Container
from mlperf_harness.containers.outputs import link_or_copy
from mlperf_harness.execution.downloads.authority import Authority, authority
from mlperf_harness.execution.downloads.recorder import Method, NotPinnableError, Recorder
from mlperf_harness.formats import limits
from mlperf_harness.formats.downloads import Download, canonical_address
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.host.addresses import may_hold_credential, shown_url
from mlperf_harness.host.console import say
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.store import DATA

_FOLDER, _LAUNCHER = "job/downloads", "/job/launch.py"
_PROXIES = {2: "images/downloads"}
"""By the recipe's version. A released version's entry never changes its behaviour."""
_PROXY, _LOCAL = "http://127.0.0.1:61080", "localhost,127.0.0.1,0.0.0.0,mlperf"
_VARIABLES = {
    **dict.fromkeys(("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"), _PROXY),
    **dict.fromkeys(("no_proxy", "NO_PROXY"), _LOCAL),
    **dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"), f"/{_FOLDER}/authority.pem"),
}
_HUB_VARIABLES = {
    "HF_HUB_OFFLINE": "0",
    "HF_HUB_CACHE": "/tmp/.cache/huggingface/hub",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_XET": "1",
    # While a file is being pinned, its reply starts only when the host has all of it.
    **dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "86400"),
}
_BUSY_SECONDS, _IDLE_SECONDS = 0.002, 0.05
_MOST_NAMED = 5
_NOT_PINNED = "it is not pinned"
REMEDIES = (
    "To pin a download, pass --allow-downloads to `mlperf seal` or `mlperf run`."
    " Or declare the file as a dataset in datasets.yaml, and have the program read that."
)


@contextmanager
def serving_downloads(recipe: Recipe, container: Container, recorder: Recorder | None) -> Iterator[Container]:
    """Give a step's container the proxy, and answer it while the step runs.

    A step that fails has the addresses that it was refused added to its error.
    """
    if recipe.version not in _PROXIES or _LAUNCHER not in container.command:
        yield container
        return
    server = _Server(recipe, container.folder, recorder)
    for name in ("listen.py", "proxy.py"):
        shutil.copyfile(bundled_dir() / _PROXIES[recipe.version] / name, container.folder / _FOLDER / name)
    at = container.command.index(_LAUNCHER)
    command = (*container.command[:at], f"/{_FOLDER}/listen.py", *container.command[at:])
    # A workload that declares its models as datasets finds them in a read-only cache, and must stay offline.
    hub = {} if any(item.hub for item in recipe.inputs) else _HUB_VARIABLES
    variables = {name: value for name, value in hub.items() if name not in recipe.env} | _VARIABLES
    server.start()
    try:
        yield replace(container, command=command, variables={**container.variables, **variables})
    except CheckError as error:
        server.finish()
        if account := server.account(failed=True):
            error.message += f"\n{account}"
        raise
    else:
        server.finish()
        if account := server.account(failed=False):
            say(account)
    finally:
        server.stopped.set()  # after Ctrl-C, a download is not waited for


class _Server(threading.Thread):
    def __init__(self, recipe: Recipe, folder: Path, recorder: Recorder | None) -> None:
        super().__init__(daemon=True)
        self.stopped = threading.Event()
        self._recipe, self._recorder = recipe, recorder
        self._answers, self._notes = folder / _FOLDER, folder / TRACE
        self._authority: Authority = authority()
        self._answered = 0
        self._refused: dict[str, str] = {}
        self._denied: dict[str, None] = {}
        self._failure: Exception | None = None
        self._notes.mkdir(exist_ok=True)
        self._answers.mkdir()
        (self._answers / "authority.pem").write_bytes(self._authority.certificate)
        self._certificates: dict[str, str] = {}
        self._delayed: set[int] = set()
        """The requests that had to wait for the network, as they will not in a rerun."""

    @cached_property
    def _pins(self) -> dict[str, Download]:
        """Only those whose bytes the recipe lists, and the report therefore shows."""
        listed = {file.sha256 for item in self._recipe.inputs for file in item.files}
        pins = (pin for item in self._recipe.inputs for pin in item.downloads)
        return {
            pin.request: pin
            for pin in pins
            if not pin.size or pin.method == "HEAD" or pin.file.sha256 in listed
        }

    def run(self) -> None:
        pause = _IDLE_SECONDS
        while self._answered < limits.REQUESTS:
            is_last_look = self.stopped.is_set()
            try:
                request = os.readlink(self._notes / f"request-{self._answered + 1}")  # noqa: PTH115
            except OSError:
                if is_last_look:
                    return
                self.stopped.wait(pause := min(1.2 * pause, _IDLE_SECONDS))
                continue
            self._answered, pause = self._answered + 1, _BUSY_SECONDS
            self._respond(request)

    def _respond(self, request: str) -> None:
        answer = None
        try:
            answer = self._answer(*request.partition(" ")[::2])
        except Exception as error:  # raised again in the caller's thread
            self._failure = self._failure or error
        try:
            (self._answers / "draft").write_text(json.dumps(answer))
            (self._answers / "draft").rename(self._answers / f"answer-{self._answered}")
        except OSError as error:
            self._failure = self._failure or error

    def finish(self) -> None:
        self.stopped.set()
        self.join()
        if self._failure:
            raise self._failure
        if self._recorder:
            served = (os.path.lexists(self._notes / f"served-{number}") for number in self._delayed)
            self._recorder.was_late |= not all(served)

    def _answer(self, method: str, target: str) -> object:
        if method == "DISTRUST":
            self._refused[f"https://{target[:253]}"] = (
                "the program did not accept the certificate in $SSL_CERT_FILE"
            )
            return None
        if method == "CONNECT":
            return self._certificate(target)
        try:
            pin = self._pin(method, target)
        except NotPinnableError as error:
            self._refused[_shown(target)] = str(error)
            return None
        if pin.status in (401, 403):
            self._denied[pin.url] = None
        body = pin.file.sha256
        if method == "GET" and pin.size and not (self._answers / body).exists():
            link_or_copy(DATA.path(body), self._answers / body)
        return {"status": pin.status, "bytes": pin.size, "headers": pin.headers, "file": body}

    def _certificate(self, host: str) -> str | None:
        if not re.fullmatch(r"[a-z0-9._:-]{1,253}", host):
            return None
        if host not in self._certificates:
            self._certificates[host] = f"certificate-{self._answered}"
            (self._answers / self._certificates[host]).write_bytes(self._authority.issue(host))
        return self._certificates[host]

    def _pin(self, method: str, target: str) -> Download:
        if method not in ("GET", "HEAD"):
            raise NotPinnableError(f"only GET and HEAD can be pinned, and it used {method[:10]}")
        if may_hold_credential(target):
            raise NotPinnableError(
                "its address holds a credential, so declare the file as a dataset with a `path`"
            )
        try:
            url = canonical_address(target)
        except ValueError:
            raise NotPinnableError("it is no HTTP address of up to 1,900 ASCII characters") from None
        recorded = self._recorder.pins if self._recorder else {}
        for request in (f"{method} {url}", f"GET {url}"):
            if pin := self._pins.get(request) or recorded.get(request):
                return pin
        if self._recorder and self._recorder.is_allowed:
            head = self._pins.get(f"HEAD {url}") or recorded.get(f"HEAD {url}")
            return self._record(self._recorder, "GET" if method == "GET" else "HEAD", url, head)
        if self._recorder:
            self._recorder.wanted[url] = None
        raise NotPinnableError(_NOT_PINNED)

    def _record(self, recorder: Recorder, method: Method, url: str, head: Download | None) -> Download:
        if reason := recorder.failures.get(f"{method} {url}"):  # it fails each time, as it will in a rerun
            raise NotPinnableError(reason)
        try:
            pin = recorder.pin(method, url, head)
            self._delayed.add(self._answered)
            return pin
        finally:
            behind = range(self._answered + 1, limits.REQUESTS)
            self._delayed.update(takewhile(lambda n: os.path.lexists(self._notes / f"request-{n}"), behind))

    def account(self, *, failed: bool) -> str:
        """Name what the step asked for and did not get."""
        missed = dict(self._refused)
        if failed:
            missed |= dict.fromkeys(
                self._denied, "it needs credentials, so declare it as a dataset, with `path` or `huggingface`"
            )
        if not missed:
            return ""
        lines = [f"  {address}: {why}." for address, why in list(missed.items())[:_MOST_NAMED]]
        if len(missed) > _MOST_NAMED:
            lines.append(f"  ... and {len(missed) - _MOST_NAMED} more.")
        opening = "A container has no network. " + (
            "The step asked for this, and did not get it:" if failed else "The step went on without this:"
        )
        return "\n".join([opening, *lines, *([REMEDIES] if _NOT_PINNED in missed.values() else [])])


def _shown(target: str) -> str:
    address = re.sub(r"^(https://[^/]+):443/", r"\1/", target)
    return shown_url(re.sub(r"(\?|eyJ).*", r"\1...", address) if may_hold_credential(address) else address)[
        :300
    ]
