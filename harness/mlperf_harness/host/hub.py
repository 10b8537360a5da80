"""How this user reaches Hugging Face. Locks and results name only the public hub, and never a token."""

import re
from urllib.parse import unquote

from mlperf_harness.formats.downloads import HUB
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.host.variables import address_variable

ACCESS = (
    "If it is gated or private, accept its terms on the hub, and set HF_TOKEN or run `hf auth login`."
    " An expired token is refused even for public files."
)
_OF_A_REPOSITORY = re.compile(rf"{re.escape(HUB)}/(api/(models|datasets)/|(?!api/)([^/?]+/){{1,3}}resolve/)")


def _stays_on_its_path(url: str) -> bool:
    return url.startswith(f"{HUB}/") and ".." not in unquote(url).split("/")


def at_endpoint(url: str) -> str | None:
    """A hub address as the user's HF_ENDPOINT serves it. None for any other address, or without that variable."""
    if not _stays_on_its_path(url):
        return None
    endpoint = address_variable("HF_ENDPOINT")
    return endpoint and endpoint.rstrip("/") + url.removeprefix(HUB)


def authorization(url: str) -> dict[str, str]:
    """The header with the user's token, for a repository's files and listing. A package can name any address."""
    if not (_stays_on_its_path(url) and _OF_A_REPOSITORY.match(url)):
        return {}
    from huggingface_hub import constants, get_token

    try:
        token = None if constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token()
    except Exception as error:  # it renews some tokens over the network, with errors of its own
        raise MachineError(
            f"Your Hugging Face token cannot be had ({type(error).__name__}).", ACCESS
        ) from None
    return {"Authorization": f"Bearer {token}"} if token else {}
