"""Size-limited text and JSON readers, whose errors name the file and the cause."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mlperf_harness import limits
from mlperf_harness.console import human_bytes
from mlperf_harness.errors import InputError

M = TypeVar("M", bound=BaseModel)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path} {'is not a regular file' if path.exists() else 'does not exist'}.")
        if path.stat().st_size > limit:
            raise InputError(f"{path} is larger than the limit of {human_bytes(limit)}.")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def read_text(path: Path, limit: int = limits.TEXT_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}).", "Save it as UTF-8.") from error


def parse_json(data: bytes, name: object) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error


def read_json(path: Path) -> Any:
    return parse_json(read_bytes(path, limits.JSON_BYTES), path)


def parse_model(model: type[M], data: bytes, name: object) -> M:
    """Parse one of our own stored documents."""
    try:
        return model.model_validate_json(data)
    except ValidationError as error:
        problems = error.errors(include_url=False)
        for problem in problems:
            if problem["loc"] == ("schema",) and problem["type"] == "literal_error":
                raise InputError(
                    f"{name} has the format {str(problem['input'])[:80]!r}, which this version cannot read.",
                    "Upgrade mlperf-edu-harness.",
                ) from error
        shown = (f"{'.'.join(map(str, p['loc'])) or 'document'}: {p['msg']}" for p in problems[:3])
        raise InputError(f"{name} is not valid: {'; '.join(shown)}.") from error


def read_model(model: type[M], path: Path) -> M:
    return parse_model(model, read_bytes(path, limits.JSON_BYTES), path)
