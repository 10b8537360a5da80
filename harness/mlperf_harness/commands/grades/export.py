"""grades.json, grades.csv and grades.html."""

from collections import defaultdict
from pathlib import Path

from mlperf_harness.commands.grades.submissions import Grade, Grades
from mlperf_harness.formats.findings import Finding
from mlperf_harness.host.scratch import write_file
from mlperf_harness.results.render.html import render
from mlperf_harness.results.render.spreadsheet import to_csv
from mlperf_harness.trust import grading as rules


def is_routine(finding: Finding) -> bool:
    """A warning that a whole class may get, and that a column of the table already shows."""
    unknown_signer = finding.rule == rules.SIGNER.id and "signer" in finding.values
    return not finding.blocking and (unknown_signer or finding.rule == rules.PUBLIC.id)


def _remarks(grades: Grades) -> list[tuple[Grade, list[Finding]]]:
    by_path = defaultdict(list)
    for finding in grades.findings:
        if finding.status != "pass" and not is_routine(finding):
            by_path[finding.path].append(finding)
    absent = [Grade(submission="", path=name, signer_name=name) for name in grades.absent]
    return [
        (grade, [found for path in dict.fromkeys([grade.submission, grade.path]) for found in by_path[path]])
        for grade in (*grades.results, *absent)
    ]


def grades_csv(grades: Grades) -> str:
    columns = [name for name in Grade.model_fields if name not in ("failed_rules", "performance")]
    speeds = list(dict.fromkeys(name for grade in grades.results for name in grade.performance))
    return to_csv(
        [*columns, "failed_rules", "remarks", *(f"{name} (submitter's word)" for name in speeds)],
        (
            [
                *(getattr(grade, name) for name in columns),
                " ".join(grade.failed_rules),
                " ".join(finding.message for finding in findings),
                *map(grade.performance.get, speeds),
            ]
            for grade, findings in _remarks(grades)
        ),
    )


def grades_page(grades: Grades) -> str:
    rows = sorted(_remarks(grades), key=lambda row: (row[0].passed, not row[1], row[0].path))
    return render("grades.html", grades=grades, rows=rows)


def write_grades(grades: Grades, folder: Path) -> None:
    write_file(folder / "grades.json", grades.to_json())
    write_file(folder / "grades.csv", grades_csv(grades))
    write_file(folder / "grades.html", grades_page(grades))
