"""Parsing of the Python API's arguments, some of which name files on the caller's machine."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from podoba.client.image_inputs import PathLike, to_absolute_path
from podoba_core.contracts import limits
from podoba_core.contracts.api.images import ImageChange, Listing
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.base import Message
from podoba_core.contracts.errors import Invalid, TooLarge
from podoba_core.media.paths import FILE_SCHEME, S3_SCHEME, encode_file_uri, format_path, is_url

type NamesLike = str | Iterable[str]
type PathsLike = PathLike | Iterable[PathLike]
type FilterLike = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]
type PlanLike = str | os.PathLike[str] | Mapping[str, Any] | Plan


def _resolve_location(path: str) -> str:
    if path.startswith((S3_SCHEME, FILE_SCHEME)) or is_url(path):
        return path
    return encode_file_uri(to_absolute_path(path))


def resolve_locations(paths: PathsLike) -> list[str]:
    """Return one or several paths as absolute file:// URIs. URIs and URLs are unchanged."""
    if isinstance(paths, str | os.PathLike):
        paths = [paths]
    return [_resolve_location(os.fspath(path)) for path in paths]


def split_names(names: NamesLike) -> list[str]:
    """Return the non-empty names in one or several comma-separated strings."""
    parts = ",".join([names] if isinstance(names, str) else names).split(",")
    return [part.strip() for part in parts if part.strip()]


def read_text_file(path: PathLike, file_kind: str) -> str:
    """Return a UTF-8 file's text. `file_kind`, such as "plan", names the file in errors."""
    try:
        with open(os.path.expanduser(path), encoding="utf-8-sig") as stream:
            text = stream.read(limits.MAX_JSON_BODY_BYTES + 1)
    except OSError as error:
        raise Invalid(f"cannot read the {file_kind} {path}: {error.strerror}") from None
    except UnicodeError:
        raise Invalid(f"the {file_kind} {path} is not valid: save it as UTF-8 text") from None
    if len(text) > limits.MAX_JSON_BODY_BYTES:
        raise TooLarge(f"the {file_kind} {path} is over {limits.MAX_JSON_BODY_BYTES:,} characters")
    return text


def parse_json_file[Model: Message](model: type[Model], path: PathLike, file_kind: str) -> Model:
    """Return a JSON file's content as a `model`. `file_kind` names the file in errors."""
    text = read_text_file(path, file_kind)
    try:
        return model.parse(text)
    except Invalid as error:
        raise Invalid(f"the {file_kind} {path} is not valid: {error}") from None


def parse_plan_argument(plan: PlanLike | None) -> Plan | str | None:
    """Parse a plan from a mapping, JSON text or a file.

    Text without a dot or a slash is a plan's name, and is returned unchanged.
    """
    if plan is None or isinstance(plan, Plan):
        return plan
    if isinstance(plan, Mapping) or (isinstance(plan, str) and plan.lstrip().startswith("{")):
        return Plan.parse(plan)
    if isinstance(plan, str) and {".", "/", os.sep}.isdisjoint(plan):
        return plan
    return parse_json_file(Plan, plan, "plan")


def _add_real_paths(operand: Any) -> list[str]:
    """Return a condition's paths together with their absolute, resolved forms."""
    paths = [str(path) for path in (operand if isinstance(operand, list) else [operand])]
    real_paths = (
        format_path(os.path.realpath(os.path.expanduser(path)))
        for path in paths
        if path and "\0" not in path
    )
    return list({*paths, *real_paths})


def parse_filter_argument(where: FilterLike | None) -> dict[str, Any]:
    """Return a filter's conditions by field.

    A `folder` or `source` also matches its resolved form, so it may be relative or start with "~".
    """
    conditions: dict[str, Any] = Listing.parse({"where": where}).where
    for condition in (*conditions.get("folder", []), *conditions.get("source", [])):
        for operator, operand in condition.items():
            condition[operator] = _add_real_paths(operand)
    return conditions


def validate_image_id(image_id: object) -> str:
    """Return `image_id` if it is a valid id, or raise `Invalid`."""
    return ImageChange.parse({"id": image_id}).id


def require_image_or_id(image: object, image_id: object) -> None:
    """Raise `Invalid` unless exactly one of the two is given."""
    if (image is None) == (image_id is None):
        actual = "neither" if image is None else "both"
        raise Invalid(f"exactly one of `image` and `id` is required; got {actual}")
