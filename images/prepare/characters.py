"""Turn text into one token for each character, and hold out its end."""

import numpy as np

from runtime.job import read_job

# Fixed, so that a token means the same in every text: ASCII, and what Shakespeare's editors add.
ALPHABET = "\n" + "".join(map(chr, range(32, 127))) + "Æàæœ—‘’“”"  # noqa: RUF001


def main() -> None:
    job = read_job()
    text = "".join(path.read_text("utf-8") for path in sorted(job.datasets[0].iterdir()))
    if unknown := set(text) - set(ALPHABET):
        raise SystemExit(f"The text holds characters outside the alphabet: {sorted(unknown)}")
    tokens = np.array([ALPHABET.index(character) for character in text], np.uint8)

    # A workload that adapts a trained model takes only the end, which that model never saw.
    tokens = tokens[-job.params.get("last_characters", len(tokens)) :]
    cut = len(tokens) * (100 - job.params.get("heldout_percent", 10)) // 100
    for name, part in (("train", tokens[:cut]), ("heldout", tokens[cut:])):
        (job.output / name).mkdir(exist_ok=True)
        np.save(job.output / name / "tokens.npy", part)
        (job.output / name / "alphabet.txt").write_text(ALPHABET, "utf-8")
    # With these, the host can tell that every held-out character but the first got a loss.
    (job.output / "labels").mkdir(exist_ok=True)
    np.save(job.output / "labels" / "next.npy", tokens[cut + 1 :])


if __name__ == "__main__":
    main()
