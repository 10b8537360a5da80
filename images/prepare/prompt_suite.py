"""Give a workload the suite's texts and questions about its notes, and keep the answers for the host."""

import itertools
import operator
import shutil

import numpy as np

from runtime.job import read_job

OPERATIONS = {"sum": operator.add, "difference": lambda a, b: abs(a - b), "product": operator.mul}
PARTNERS = 3
"""Each note is asked about together with each of this many notes after it."""


def main() -> None:
    job = read_job()
    suite = job.datasets[0]
    for part in ("train", "heldout", "labels"):
        (job.output / part).mkdir(exist_ok=True)
    for name in ("prompts.txt", "passages.txt", "notes.txt"):
        shutil.copyfile(suite / name, job.output / "heldout" / name)

    # A note ends in a number and a thing: "The bakery has 48 trays."
    facts = [note.rstrip(".").split()[-2:] for note in (suite / "notes.txt").read_text("utf-8").splitlines()]
    pairs = [sorted([n, (n + gap) % len(facts)]) for gap in range(1, PARTNERS + 1) for n in range(len(facts))]
    questions, answers = [], []
    for (first, second), name in zip(pairs, itertools.cycle(OPERATIONS)):
        (a, thing), (b, other) = facts[first], facts[second]
        questions.append(f"What is the {name} of the {thing} and the {other}?\n")
        answers.append(OPERATIONS[name](int(a), int(b)))
    (job.output / "heldout" / "questions.txt").write_text("".join(questions), "utf-8")
    np.save(job.output / "labels" / "notes.npy", pairs)
    np.save(job.output / "labels" / "answers.npy", answers)


if __name__ == "__main__":
    main()
