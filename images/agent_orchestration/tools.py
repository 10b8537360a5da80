"""What the agent does without its model: look up notes, and calculate."""

import math
import re
from collections import Counter
from collections.abc import Callable

TOOLS: dict[str, Callable[[int, int], int]] = {
    "sum": lambda a, b: a + b,
    "difference": lambda a, b: abs(a - b),
    "product": lambda a, b: a * b,
}


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def retrieve(question: str, notes: list[str], count: int) -> list[int]:
    """The notes that share most with the question. A word counts for more, the fewer notes hold it."""
    holders = Counter(word for note in notes for word in words(note))
    asked = words(question)
    scores = [math.fsum(math.log(len(notes) / holders[word]) for word in words(n) & asked) for n in notes]
    return sorted(sorted(range(len(notes)), key=lambda note: -scores[note])[:count])


def call_tool(request: str) -> str:
    """The model's words are parsed, and never executed."""
    call = re.fullmatch(r"(\w+)\((\d{1,9}), *(\d{1,9})\)", request.strip())
    if not call or call[1] not in TOOLS:
        return "error"
    return str(TOOLS[call[1]](int(call[2]), int(call[3])))
