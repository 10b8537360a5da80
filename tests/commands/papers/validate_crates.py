"""Print what roc-validator requires of some crates. It runs in the validator's own environment, with no network.

The validator's offline cache gets the JSON-LD context that the RO-Crate project's own library ships.
"""

import io
import json
import sys
from importlib.resources import files

import requests
import requests_cache
import urllib3
from rocrate_validator import models, services


class ShippedContext(requests.adapters.HTTPAdapter):
    def send(self, request, **_):
        headers = {"Content-Type": "application/ld+json"}
        body = urllib3.HTTPResponse(
            io.BytesIO(context), headers, 200, preload_content=False, request_url=request.url
        )
        return self.build_response(request, body)


cache, *crates = sys.argv[1:]
context = (files("rocrate") / "data/ro-crate.jsonld").read_bytes()
with requests_cache.CachedSession(cache, backend="sqlite") as session:
    session.mount("https://", ShippedContext())
    session.get(json.loads(context)["@id"])

found = []
for crate in crates:
    settings = services.ValidationSettings(
        rocrate_uri=crate,
        profile_identifier="ro-crate-1.3",
        requirement_severity=models.Severity.REQUIRED,
        offline=True,
        cache_path=cache,
    )
    found.append([issue.message for issue in services.validate(settings).get_issues()])
print(json.dumps(found))
