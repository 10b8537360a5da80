"""Where packages come from. The user's variables say so, and a lock never does."""

from dataclasses import dataclass
from datetime import date

from mlperf_harness.formats.errors import MachineError, OfflineError
from mlperf_harness.host.addresses import with_password_of
from mlperf_harness.host.variables import address_list_variable, address_variable

EXTRA_INDEX = "MLPERF_PYPI_EXTRA_INDEX"
REMEDY = (
    "Check the network, or name a mirror in MLPERF_CONDA_CHANNEL or MLPERF_PYPI_INDEX."
    f" A wheel that PyPI lacks needs its own index in {EXTRA_INDEX}."
)


@dataclass(frozen=True)
class IndexFile:
    name: str
    url: str
    version: str | None
    uploaded: date | None
    bytes: int | None
    sha256: str | None
    is_extra: bool
    """Whether it lies on one of the extra indexes."""


def conda_channel() -> str:
    if mirror := address_variable("MLPERF_CONDA_CHANNEL"):
        return mirror.rstrip("/")
    from rattler import Channel

    return Channel("conda-forge").base_url.rstrip("/")


def pypi_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return address_variable("MLPERF_PYPI_INDEX") or PYPI_SIMPLE_ENDPOINT


def extra_indexes() -> list[str]:
    """The indexes that are searched before PyPI."""
    return address_list_variable(EXTRA_INDEX)


def index_files(project: str) -> list[IndexFile]:
    """The files that the indexes have for a project, those of the extra indexes first."""
    extra = [file for index in extra_indexes() for file in _page(index, project, is_extra=True)]
    return [*extra, *_page(pypi_index(), project, is_extra=False)]


def _page(address: str, project: str, *, is_extra: bool, tries: int = 3) -> list[IndexFile]:
    """A lock reads hundreds of pages, so one dropped connection must not end it."""
    import requests
    from pypi_simple import NoSuchProjectError, PyPISimple

    from mlperf_harness.host.download import DownloadError, explain, is_offline, patience, session

    try:
        with PyPISimple(address, session=session()) as index:
            page = index.get_project_page(project, timeout=patience())
    except NoSuchProjectError:
        return []
    except (requests.RequestException, DownloadError, ValueError) as error:
        if (
            tries > 1
            and isinstance(error, requests.ConnectionError)
            and not isinstance(error, requests.Timeout)
        ):
            return _page(address, project, is_extra=is_extra, tries=tries - 1)
        # PyTorch's index answers 403 for a project that it does not have.
        if is_extra and isinstance(error, requests.HTTPError) and error.response.status_code == 403:
            return []
        which = f"The index in {EXTRA_INDEX}" if is_extra else "The package index"
        raise (OfflineError if is_offline(error) else MachineError)(
            f"{which} gave no page for {project}: {explain(error)}.", REMEDY
        ) from error
    return [
        IndexFile(
            file.filename,
            with_password_of(address, file.url),
            file.version,
            file.upload_time and file.upload_time.date(),
            file.size,
            file.digests.get("sha256"),
            is_extra,
        )
        for file in page.packages
    ]
