"""Turn a plan into an order, and send the files that a worker asks for."""

import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mlperf_harness.execution.cluster import worker
from mlperf_harness.execution.cluster.link import Link
from mlperf_harness.execution.cluster.messages import CHUNK_BYTES, Order
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Input
from mlperf_harness.host.fetch import Origins, fetch_input, places
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.store import DATA
from mlperf_harness.results.plan import Plan


@dataclass
class Outbox:
    """A worker can ask only for what an order offered, so it cannot name any other file of this machine."""

    setting: RunSettings
    _digests: dict[Path, str] = field(default_factory=dict)
    _offered: dict[str, Callable[[], Path]] = field(default_factory=dict)

    def order(self, plan: Plan, *, labels_only: bool) -> Order:
        origins, data = Origins(self.setting.mirrors, plan.local_data), []
        for item in plan.recipe.inputs:
            for file in item.files:
                if any(isinstance(place.where, Path) for place in places(item.id, file, origins)):
                    data.append(file.sha256)
                    self._offered[file.sha256] = partial(_fetched, item.replace(files=(file,)), origins)
        return Order(
            recipe=plan.recipe,
            files={name: self._offer(path) for name, path in plan.files.items()},
            data=tuple(data),
            image_archives=tuple(map(self._offer, plan.image_archives)),
            engine=self.setting.engine,
            mirrors=tuple(m for m in self.setting.mirrors if m.startswith(("http://", "https://"))),
            platform=self.setting.platform,
            salt=self.setting.salt.hex(),
            labels_only=labels_only,
        )

    def _offer(self, path: Path) -> str:
        if path not in self._digests:
            self._digests[path] = sha256_file(path)
            self._offered[self._digests[path]] = lambda: path
        return self._digests[path]

    def send(self, link: Link, address: str, wanted: Iterable[str]) -> None:
        for sha256 in wanted:
            if sha256 not in self._offered:
                raise CheckError(
                    f"The worker {address} asked for a file that it was not offered.", uncertain=True
                )
            transfer = secrets.token_hex(16)
            with self._offered[sha256]().open("rb") as file:
                while chunk := file.read(CHUNK_BYTES):
                    link.call(address, worker.receive, transfer, chunk, sha256)
            link.call(address, worker.receive, transfer, b"", sha256)


def _fetched(item: Input, origins: Origins) -> Path:
    """A mirror may hold the file packed, and the cache holds it as the recipe pins it."""
    fetch_input(item, origins)
    return DATA.path(item.files[0].sha256)
