"""The multipart forms of the endpoints that take image files."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from podoba_core.contracts.api.duplicates import Level, Lookup
from podoba_core.contracts.api.images import NewImage
from podoba_core.contracts.api.jobs import ExtractionOptions
from podoba_core.contracts.api.labels import Annotate, Labeller
from podoba_core.contracts.api.methods import Profile
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.api.regions import DEFAULT_SEGMENTER, Segment
from podoba_core.contracts.api.search import Compare, Search
from podoba_core.contracts.api.templates import TemplateEdit
from podoba_core.contracts.api.uploads import QueryFiles, Upload
from podoba_core.contracts.base import Message, parse_json
from podoba_core.contracts.endpoints.base import MultipartForm, ParameterInfo
from podoba_core.contracts.errors import Invalid

_PerFileText = Annotated[list[str] | None, ParameterInfo("One for each file.")]
_JudgedIds = Annotated[list[str] | None, ParameterInfo("Ids of stored images.")]
_JudgedFiles = Annotated[list[Upload] | None, ParameterInfo("Judged images that are not stored.")]
_FILENAME_AS_QUERY = {"file": "query"}


def _encode_uploads(uploads: Sequence[Upload], options: ExtractionOptions) -> dict[str, Any]:
    return options.model_dump() | {
        "file": list(uploads),
        "id": [upload.attributes.id for upload in uploads],
        "source": [upload.attributes.source or upload.name for upload in uploads],
        "metadata": [json.dumps(upload.attributes.metadata) for upload in uploads],
        "labels": [json.dumps(upload.attributes.labels) for upload in uploads],
    }


def _decode_uploads(
    file: list[Upload],
    id: _PerFileText = None,
    metadata: Annotated[list[str] | None, ParameterInfo("A JSON object for each file.")] = None,
    labels: Annotated[list[str] | None, ParameterInfo("A JSON array for each file.")] = None,
    source: _PerFileText = None,
    profile: Profile | None = None,
    descriptors: list[str] | None = None,
) -> tuple[list[Upload], ExtractionOptions]:
    columns = {
        "id": id or [],
        "source": source or [],
        "metadata": [parse_json("metadata", text) for text in metadata or []],
        "labels": [parse_json("labels", text) for text in labels or []],
    }
    for name, values in columns.items():
        if values and len(values) != len(file):
            raise Invalid(f"there are {len(file)} files, but {len(values)} values of {name}")
    uploads = []
    for index, upload in enumerate(file):
        attributes = {name: values[index] if values else None for name, values in columns.items()}
        uploads.append(replace(upload, attributes=NewImage.parse(attributes)))
    return uploads, ExtractionOptions.parse({"profile": profile, "descriptors": descriptors or []})


def _encode_query_files(files: QueryFiles) -> dict[str, Any]:
    return {"file": files.query, "like_file": list(files.like), "unlike_file": list(files.unlike)}


def _encode_search(request: Search, files: QueryFiles) -> dict[str, Any]:
    fields = request.model_dump() | {
        "where": json.dumps(request.where),
        "box": request.box and json.dumps(request.box),
        "weights": json.dumps(request.weights),
    }
    if isinstance(request.plan, Plan):
        fields["plan"] = request.plan.model_dump_json(exclude_unset=True)
    return fields | _encode_query_files(files)


def _decode_search(
    file: Upload | None = None,
    id: str | None = None,
    text: str | None = None,
    box: Annotated[str | None, ParameterInfo(examples=("10,20,100,80",))] = None,
    regions: Annotated[str | None, ParameterInfo(examples=("1 and not 3",))] = None,
    weights: Annotated[str, ParameterInfo(examples=("color=2,shape=0",))] = "",
    sketch: Annotated[bool, ParameterInfo("The file is a drawing of what to find.")] = False,
    arrangement: str | None = None,
    color: str | None = None,
    concept: str | None = None,
    template: str | None = None,
    like: _JudgedIds = None,
    unlike: _JudgedIds = None,
    like_file: _JudgedFiles = None,
    unlike_file: _JudgedFiles = None,
    feedback: str | None = None,
    ask: bool = False,
    plan: Annotated[str | None, ParameterInfo("A plan's name, or a plan as JSON.")] = None,
    using: str | None = None,
    where: Annotated[list[str] | None, ParameterInfo(examples=(["width>=800"],))] = None,
    limit: int = 10,
    group_by: str | None = None,
    explain: bool = False,
) -> tuple[Search, QueryFiles]:
    arguments = locals()  # the parameters other than files have the names of `Search`'s fields
    fields = {name: arguments[name] for name in Search.model_fields if arguments[name] is not None}
    if plan and plan.lstrip().startswith("{"):
        fields["plan"] = parse_json("plan", plan)
    return Search.parse(fields), QueryFiles(file, like_file or [], unlike_file or [])


def _encode_file_with_options(upload: Upload, options: Message) -> dict[str, Any]:
    return {"file": upload, **options.model_dump()}


def _decode_file(file: Upload) -> tuple[Upload]:
    return (file,)


def _decode_lookup(file: Upload, level: Level = "copy") -> tuple[Upload, Lookup]:
    return file, Lookup(level=level)


def _decode_segment(
    file: Upload, method: str = DEFAULT_SEGMENTER, overlay: bool = False, labels: bool = False
) -> tuple[Upload, Segment]:
    return file, Segment.parse({"method": method, "overlay": overlay, "labels": labels})


def _encode_compare(a: Upload, b: Upload, options: Compare) -> dict[str, Any]:
    return {"a": a, "b": b, **options.model_dump()}


def _decode_compare(
    a: Upload,
    b: Upload,
    profile: Profile = "standard",
    using: list[str] | None = None,
    draw: bool = False,
) -> tuple[Upload, Upload, Compare]:
    return a, b, Compare.parse({"profile": profile, "using": using or [], "draw": draw})


def _encode_annotate(upload: Upload, labeler: Labeller | None) -> dict[str, Any]:
    return {"file": upload, "labeller": labeler and labeler.model_dump_json()}


def _decode_annotate(
    file: Upload, labeller: Annotated[str | None, ParameterInfo("A labeler as JSON.")] = None
) -> tuple[Upload, Labeller | None]:
    return file, Annotate.parse({"labeller": parse_json("labeller", labeller)}).labeller


def _encode_template_edit(edit: TemplateEdit, files: QueryFiles) -> dict[str, Any]:
    return {"edit": edit.model_dump_json(exclude_unset=True)} | _encode_query_files(files)


def _decode_template_edit(
    edit: Annotated[str, ParameterInfo("A `TemplateEdit` as JSON.")] = "{}",
    like_file: _JudgedFiles = None,
    unlike_file: _JudgedFiles = None,
) -> tuple[TemplateEdit, QueryFiles]:
    files = QueryFiles(None, like_file or [], unlike_file or [])
    return TemplateEdit.parse(parse_json("edit", edit)), files


UPLOAD_FORM = MultipartForm(_encode_uploads, _decode_uploads)
SEARCH_FORM = MultipartForm(_encode_search, _decode_search, _FILENAME_AS_QUERY)
FILE_FORM = MultipartForm(lambda upload: {"file": upload}, _decode_file)
LOOKUP_FORM = MultipartForm(_encode_file_with_options, _decode_lookup, _FILENAME_AS_QUERY)
SEGMENT_FORM = MultipartForm(_encode_file_with_options, _decode_segment, _FILENAME_AS_QUERY)
COMPARE_FORM = MultipartForm(_encode_compare, _decode_compare, {"a": "a", "b": "b"})
ANNOTATE_FORM = MultipartForm(_encode_annotate, _decode_annotate, _FILENAME_AS_QUERY)
TEMPLATE_EDIT_FORM = MultipartForm(_encode_template_edit, _decode_template_edit)
