"""How this user reaches Hugging Face. Locks and results name only the public hub, and never a token."""

from urllib.parse import unquote

from mlperf_harness.formats.downloads import HUB
from mlperf_harness.host.variables import address_variable


def at_endpoint(url: str) -> str | None:
    """A hub address as the user's HF_ENDPOINT serves it. None for any other address, or without that variable."""
    if not url.startswith(f"{HUB}/") or ".." in unquote(url).split("/"):
        return None
    endpoint = address_variable("HF_ENDPOINT")
    return endpoint and endpoint.rstrip("/") + url.removeprefix(HUB)
