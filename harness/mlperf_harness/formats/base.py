"""The base of every stored or declared value, and the constrained strings that they share."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import PATH_DEPTH, PATH_LENGTH


class Model(BaseModel):
    """Frozen, closed to unknown keys, and free of NaN and infinity."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
        validate_by_name=True,
    )
    tolerates_unknown_keys: ClassVar[bool] = False
    """Whether a stored document may hold keys that a later version added, at any depth."""

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    def to_json(self) -> bytes:
        return self.model_dump_json(indent=2).encode() + b"\n"


@dataclass(frozen=True)
class Since:
    """Marks a field that only recipes of this version or a later one may fill."""

    version: int


def optional(default: Any, **constraints: Any) -> Any:
    """A field that is written only when it is filled, so that documents without it keep their bytes."""
    return Field(default, exclude_if=lambda value: value == default, **constraints)


def without_later_fields(value: Any, version: int) -> Any:
    """A copy of a value in which each field that came after `version` has its default."""
    if isinstance(value, tuple):
        return tuple(without_later_fields(item, version) for item in value)
    if isinstance(value, dict):
        return {key: without_later_fields(item, version) for key, item in value.items()}
    if not isinstance(value, Model):
        return value
    changes = {}
    for name, field in type(value).model_fields.items():
        is_later = any(isinstance(mark, Since) and mark.version > version for mark in field.metadata)
        changes[name] = field.default if is_later else without_later_fields(getattr(value, name), version)
    return value.model_copy(update=changes)


def value_digest(value: Any) -> str:
    """The digest of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()


def relative_path(path: str) -> str:
    """Accept only a path that stays inside the folder it is joined to."""
    if any(part in ("", ".", "..") for part in path.split("/")) or "\\" in path:
        raise ValueError(f"{path!r} must be a relative path with '/' separators and no '.' or '..' part")
    if len(path) > PATH_LENGTH or path.count("/") >= PATH_DEPTH:
        raise ValueError(
            f"{path[:60]!r}... is past the limit of {PATH_LENGTH} characters or {PATH_DEPTH} levels"
        )
    if not path.isprintable() and any(unicodedata.category(character) in ("Cc", "Cs") for character in path):
        raise ValueError(f"{path!r} holds a control character or is not valid UTF-8")
    return path


Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,79}$")]
Hex256 = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
Digest = Annotated[str, StringConstraints(pattern=r"^sha256:[0-9a-f]{64}$")]
RelativePath = Annotated[str, AfterValidator(relative_path)]
Scalar = bool | int | float | str


def as_word(value: Scalar | tuple[Scalar, ...]) -> str:
    """A value as YAML spells it, for a command line or a variable."""
    if isinstance(value, tuple):
        return ",".join(map(as_word, value))
    return str(value).lower() if isinstance(value, bool) else str(value).replace("\0", "")


M = TypeVar("M", bound=BaseModel)


def parse_json(data: bytes, name: object) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not valid JSON: {error}.") from error


def parse_model(model: type[M], data: bytes, name: object) -> M:
    """Parse one of our own stored documents."""
    try:
        tolerant = issubclass(model, Model) and model.tolerates_unknown_keys
        return model.model_validate_json(data, extra="ignore" if tolerant else None)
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
