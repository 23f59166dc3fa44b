"""The base class of all messages, and the field types that they share."""

import json
import re
import unicodedata
from base64 import b64decode, b64encode
from collections import Counter
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    StringConstraints,
    ValidationError,
    WithJsonSchema,
)

from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.validation_errors import format_validation_errors, format_value

_NAME_PATTERN = "[a-z0-9][a-z0-9_-]{0,62}"


class Message(BaseModel):
    """An immutable model that rejects unknown fields and non-finite numbers."""

    # `defer_build` saves a short-lived command from building schemas that it never uses.
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, data: Any) -> Self:
        """Validate user input, given as Python data or JSON text. Raise `Invalid` on failure."""
        try:
            if isinstance(data, str | bytes):
                return cls.model_validate_json(data)
            return cls.model_validate(data)
        except ValidationError as error:
            if isinstance(data, str | bytes):
                with suppress(Invalid):
                    data = parse_json("the input", data)
            raise Invalid(format_validation_errors(error.errors(include_url=False), data)) from None

    @classmethod
    def parse_response(cls, data: Any) -> Self:
        """Validate a response, ignoring unknown fields, which a newer gateway may send."""
        return cls.model_validate(data, extra="ignore")


class AliasedMessage(Message):
    """A stored document whose JSON keys are the fields' aliases instead of their names."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Convert the pairs of a JSON object to a dict. Raise `Invalid` for a repeated key."""
    result = dict(pairs)
    if len(result) < len(pairs):
        key, count = Counter(key for key, _ in pairs).most_common(1)[0]
        raise Invalid(f"the JSON key {format_value(key)} takes one value; got {count}")
    return result


def parse_json(name: str, text: str | bytes | None) -> Any:
    """Parse JSON `text`, or return None if it is None. `name` identifies it in errors.

    Raises `Invalid` for malformed JSON, and for a repeated key, which would lose a value.
    """
    try:
        return None if text is None else json.loads(text, object_pairs_hook=_build_object)
    except RecursionError:
        raise Invalid(f"{name} is nested too deeply") from None
    except ValueError as error:
        raise Invalid(f"{name} is not JSON: {error}") from None


class EmptyMessage(Message):
    """A request or response without data."""


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC, since macOS decomposes accents and keyboards compose them."""
    return unicodedata.normalize("NFC", text)


def _validate_image_id(image_id: str) -> str:
    if image_id in (".", "..") or not image_id.isprintable():
        raise ValueError("an id must be printable text other than '.' and '..'")
    return image_id


def _validate_label(text: str) -> str:
    if any(unicodedata.category(character) == "Cc" for character in text):
        raise ValueError(f"the label {text[:40]!r} contains a control character")
    return normalize_unicode(text)


def _validate_name(name: str) -> str:
    if not re.fullmatch(_NAME_PATTERN, name):
        raise ValueError(
            "a name is up to 63 of a-z, 0-9, '-' and '_', and starts with a letter or a digit"
        )
    return name


CollectionName = Annotated[
    str,
    AfterValidator(_validate_name),
    WithJsonSchema({"type": "string", "pattern": f"^{_NAME_PATTERN}$"}),
]
Name = CollectionName
ImageId = Annotated[
    str, StringConstraints(min_length=1, max_length=512), AfterValidator(_validate_image_id)
]
Text = Annotated[str, StringConstraints(max_length=4096)]
Label = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=256),
    AfterValidator(_validate_label),
]
Cursor = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
# Serialized to JSON as standard base64, as in a data: URL. Pydantic's default is URL-safe base64.
ImageBytes = Annotated[
    bytes,
    BeforeValidator(lambda value: b64decode(value) if isinstance(value, str) else value),
    PlainSerializer(lambda content: b64encode(content).decode(), str, when_used="json"),
]


# (left, top, right, bottom), as fractions of the image's width and height.
type Box = tuple[float, float, float, float]
