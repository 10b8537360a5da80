"""Give a workload the suite's texts and questions, and keep the answers for the host."""

import json
import shutil

import numpy as np

from runtime.job import read_job


def main() -> None:
    job = read_job()
    suite = job.datasets[0]
    for part in ("train", "heldout", "labels"):
        (job.output / part).mkdir(exist_ok=True)
    for name in ("prompts.txt", "passages.txt", "notes.txt"):
        shutil.copyfile(suite / name, job.output / "heldout" / name)

    tasks = [json.loads(line) for line in (suite / "tasks.jsonl").read_text("utf-8").splitlines()]
    questions = "".join(task["question"] + "\n" for task in tasks)
    (job.output / "heldout" / "questions.txt").write_text(questions, "utf-8")
    np.save(job.output / "labels" / "notes.npy", [task["notes"] for task in tasks])
    np.save(job.output / "labels" / "answers.npy", [task["answer"] for task in tasks])


if __name__ == "__main__":
    main()
