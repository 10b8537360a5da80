"""RO-Crate metadata for a package, whose `data/` folder is the crate."""

import json
from collections.abc import Collection, Iterator, Mapping
from datetime import UTC
from typing import Any
from urllib.parse import quote

from mlperf_harness.formats.statement import INPUTS, PACKAGED_CITATION, RUNS
from mlperf_harness.results.citation import Author, Citation
from mlperf_harness.results.run import Run

CRATE = "data/ro-crate-metadata.json"
_SPECIFICATION = "https://w3id.org/ro/crate/1.3"
_RECORDS = {
    "report.json": "What the run measured, and on which machine",
    "recipe/recipe.json": "All that determines the run",
    "provenance.json": "The signed list of the run's files",
}
_MOST_OUTPUTS = 1000
"""Named for each run. The others are still a part of its folder."""

Entity = dict[str, Any]


def crate(runs: Mapping[str, Run], citation: Citation, payload: Collection[str]) -> bytes:
    """`payload` names the package's files. No clock is read, so that the same runs give the same bytes."""
    artifact, paper = citation.artifact, citation.paper
    workloads = ", ".join(dict.fromkeys(run.recipe.workload for run in runs.values()))
    described = [entity for name, run in runs.items() for entity in _run(name, run, payload)]
    others = [*_data_files(runs, payload)]
    others += [_file(PACKAGED_CITATION, "How to cite this work")] if PACKAGED_CITATION in payload else []
    licenses = [_license(name) for name in citation.licenses]
    people = {
        author: _author(author, index) for index, author in enumerate((*artifact.authors, *paper.authors), 1)
    }
    article: Entity = {
        "@id": _doi(paper.doi) or paper.url,
        "@type": "ScholarlyArticle",
        "name": paper.title,
        "author": _links(*(people[author] for author in paper.authors)),
    }
    last_day = max(run.report.started for run in runs.values()).astimezone(UTC).date()
    root: Entity = {
        "@id": "./",
        "@type": "Dataset",
        "name": artifact.title or f"Sealed results of {workloads}",
        "description": citation.abstract
        or f"Signed runs of {workloads}, which `mlperf reproduce` can rerun.",
        "datePublished": (citation.released or last_day).isoformat(),
        "license": _links(*licenses) or "No licence was stated.",
        "author": _links(*(people[author] for author in artifact.authors)),
        "identifier": _doi(artifact.doi),
        "url": artifact.url,
        "citation": _links(article) if article["@id"] else None,
        "hasPart": _links(*(entity for entity in described if entity["@type"] == "Dataset"), *others),
        "mentions": _links(*(entity for entity in described if entity["@type"] == "CreateAction")),
    }
    descriptor: Entity = {
        "@id": _id(CRATE),
        "@type": "CreativeWork",
        "conformsTo": {"@id": _SPECIFICATION},
        "about": {"@id": "./"},
    }
    cited = [*people.values(), article] if article["@id"] else [people[author] for author in artifact.authors]
    graph: dict[str, Entity] = {}
    for entity in (descriptor, root, *described, *others, *licenses, *cited):
        graph.setdefault(
            entity["@id"], {key: value for key, value in entity.items() if value not in (None, "")}
        )
    document = {"@context": f"{_SPECIFICATION}/context", "@graph": list(graph.values())}
    return json.dumps(document, indent=1).encode() + b"\n"


def _id(name: str) -> str:
    return quote(name.removeprefix("data/"))


def _doi(doi: str) -> str:
    return doi and f"https://doi.org/{quote(doi)}"


def _links(*entities: Entity) -> Entity | list[Entity] | None:
    links = [{"@id": identifier} for identifier in dict.fromkeys(entity["@id"] for entity in entities)]
    return links if links[1:] else next(iter(links), None)


def _file(name: str, title: str, sha256: str | None = None) -> Entity:
    return {"@id": _id(name), "@type": "File", "name": title, "sha256": sha256}


def _license(name: str) -> Entity:
    """CITATION.cff names a licence by its SPDX id, or else by its address."""
    address = quote(name, safe=":/#?=&%+") if "://" in name else f"https://spdx.org/licenses/{quote(name)}"
    return {"@id": address, "@type": "CreativeWork", "name": name}


def _author(author: Author, index: int) -> Entity:
    return {
        "@id": f"https://orcid.org/{author.orcid}" if author.orcid else f"#author-{index}",
        "@type": "Person" if author.is_person else "Organization",
        "name": author.name,
    }


def _data_files(runs: Mapping[str, Run], payload: Collection[str]) -> Iterator[Entity]:
    for item in dict.fromkeys(item for run in runs.values() for item in run.recipe.inputs):
        for file in item.files:
            if (name := f"{INPUTS}/{file.sha256}") in payload:
                yield _file(name, f"{item.id}/{file.name}", file.sha256) | {"license": item.dossier.license}


def _run(name: str, run: Run, payload: Collection[str]) -> Iterator[Entity]:
    """A run's folder, its chief files, the claims that it measured, and the action that made them."""
    report, folder = run.report, f"{RUNS}/{name}"
    outputs = [
        f"outputs/{output}"
        for output in sorted(run.outputs, key=lambda n: n not in report.deterministic_outputs)
    ]
    titles = _RECORDS | {output: output.removeprefix("outputs/") for output in outputs[:_MOST_OUTPUTS]}
    files = {
        file: _file(f"{folder}/{file}", title, run.sealed.files.get(file))
        for file, title in titles.items()
        if f"{folder}/{file}" in payload
    }
    claims = [
        {
            "@id": f"#{name}/claim/{claim.id}",
            "@type": "PropertyValue",
            "name": claim.id,
            "value": claim.value,
            "description": f"{claim.at or 'The paper'} has {claim.paper}. In the author's run: {claim.status}.",
        }
        for claim in report.claims
    ]
    harness = {
        "@id": f"#mlperf-edu-harness-{quote(report.harness)}",
        "@type": "CreativeWork",  # a SoftwareApplication must have an address, and the harness has none
        "name": "mlperf-edu-harness",
        "version": report.harness,
    }
    yield {
        "@id": f"{_id(folder)}/",
        "@type": "Dataset",
        "name": f"{report.title or report.workload}, at the profile {report.profile} with the seed {report.seed}",
        "hasPart": _links(*files.values()),
        "variableMeasured": _links(*claims),
    }
    yield {
        "@id": f"#{name}",
        "@type": "CreateAction",
        "name": f"The run {name}",
        "startTime": report.started.isoformat(timespec="seconds"),
        "instrument": _links(harness),
        "object": _links(files["recipe/recipe.json"]),
        "result": _links(*(entity for file, entity in files.items() if file != "recipe/recipe.json")),
    }
    yield from (*files.values(), *claims, harness)
