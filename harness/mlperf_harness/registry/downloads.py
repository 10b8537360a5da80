"""Read and write `lockfiles/WORKLOAD.downloads.yaml`, which the rest of the registry sees as a dataset."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from mlperf_harness.formats.datasets import Dataset, Dossier
from mlperf_harness.formats.downloads import Download, DownloadedDataset, DownloadsFile, download_files
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import Workload
from mlperf_harness.host.addresses import may_hold_credential
from mlperf_harness.host.scratch import write_file
from mlperf_harness.host.yamlfile import Location, read_yaml
from mlperf_harness.host.yamltext import as_yaml

_HEADING = """\
What {workload} downloads as it runs. It is served these replies, and nothing else.
Delete an entry to forbid it, or to pin it afresh with --allow-downloads.
For `mlperf package --with-data` to carry the files, add `redistributable: true` and a `license`.
"""


def downloads_path(lockfiles: Path, workload: str) -> Path:
    return lockfiles / f"{workload}.downloads.yaml"


def dataset_name(workload: str) -> str:
    return f"{workload[:70]}-downloads"


def read_downloads(path: Path) -> DownloadsFile:
    if not path.exists():
        return DownloadsFile()
    document = read_yaml(path, _is_text)
    if document.value is None or document.value == {"downloads": None}:  # every entry was deleted
        return DownloadsFile()
    pinned = document.validate(DownloadsFile)
    for index, download in enumerate(pinned.downloads):
        if may_hold_credential(download.url):
            raise InputError(
                f"{path}:{document.line(('downloads', index))}: this address holds a token.",
                "It would be signed into every run. Declare the file as a dataset with a `path` instead.",
            )
    return pinned


def _is_text(at: Location) -> bool:
    return at[2:3] in (("text",), ("headers",), ("sha256",))


def add_downloads(
    lockfiles: Path, workload: str, new: Iterable[Download], terms: Dossier | None = None
) -> None:
    """Pin more downloads, keeping those that are pinned and what the author has said about their terms."""
    path = downloads_path(lockfiles, workload)
    pinned = read_downloads(path)
    merged = {download.request: download for download in (*pinned.downloads, *new)}
    for download in list(merged.values()):
        head = merged.get(f"HEAD {download.url}")
        if download.method == "GET" and head and _headers(head) == _headers(download):
            del merged[head.request]
    document = (terms or pinned.dossier()).model_dump(mode="json", exclude_defaults=True) | {
        "downloads": [
            download.model_dump(mode="json") for _, download in sorted(merged.items(), key=_by_address)
        ]
    }
    write_file(path, as_yaml(_HEADING.format(workload=workload), document))


def _headers(download: Download) -> object:
    return download.status, download.size, download.headers


def _by_address(entry: tuple[str, Download]) -> tuple[str, str]:
    return entry[1].url, entry[1].method


def with_downloads(
    lockfiles: Path, workloads: Mapping[str, Workload], datasets: Mapping[str, Dataset]
) -> tuple[dict[str, Workload], dict[str, Dataset]]:
    """Give each workload that has pinned downloads one more dataset, at every profile."""
    workloads, datasets = dict(workloads), dict(datasets)
    for name, workload in workloads.items():
        path, dataset = downloads_path(lockfiles, name), dataset_name(name)
        if not path.exists() or not (pinned := read_downloads(path)).downloads:
            continue
        if dataset in datasets:
            raise InputError(
                f"{path.name} needs the name {dataset}, which a dataset has.", "Rename that one."
            )
        if workload.image:
            raise InputError(
                f"{name} uses an existing image, in which {path.name} cannot be served.",
                "Declare its downloads as datasets, and delete that file.",
            )
        datasets[dataset] = DownloadedDataset(**dict(pinned), files=download_files(pinned.downloads))
        profiles = {
            key: profile.model_copy(update={"datasets": (*profile.datasets, dataset)})
            for key, profile in workload.profiles.items()
            if profile.datasets is not None
        }
        workloads[name] = workload.model_copy(
            update={"datasets": (*workload.datasets, dataset), "profiles": workload.profiles | profiles}
        )
    return workloads, datasets
