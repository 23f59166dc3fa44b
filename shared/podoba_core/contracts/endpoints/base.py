"""How a public operation is declared.

A declaration is a function without a body. Its name is the OpenAPI operation's name, its docstring
the description, and its return type the response. A parameter is sent as:

- a part of the path, if the path has a placeholder of its name;
- the JSON body, if it is named `body`;
- the raw body, if it is named `stream`;
- form fields, if the endpoint has a `form`;
- query parameters otherwise, one for each field if its type is a model.

Parameters are positional-only, so that a handler can give them its own names.
"""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Literal, TypedDict, Unpack

from podoba_core.contracts.api.access import Scope
from podoba_core.contracts.base import CollectionName, Message

type Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
# "json" is MAX_JSON_BODY_BYTES, and "upload" is PODOBA_MAX_UPLOAD_BYTES.
type BodyLimit = Literal["json", "upload", "unlimited"]
# A gateway limits the concurrent requests of each class separately. "compute" is for CPU-bound
# requests that can take seconds, and would otherwise occupy the slots of searches.
type RequestClass = Literal["search", "compute", "upload", "write", "read"]
type ParameterLocation = Literal["path", "body", "stream", "form", "query"]

COLLECTION_PATH = "/v1/collections/{collection}"
PATH_PLACEHOLDER = re.compile(r"\{(\w+)(?::path)?}")


@dataclass(frozen=True)
class ParameterInfo:
    """OpenAPI documentation of a parameter or a form field, for use in `Annotated`."""

    description: str | None = None
    examples: tuple[Any, ...] = ()


CollectionParam = Annotated[CollectionName, ParameterInfo(examples=("default",))]


@dataclass(frozen=True)
class MultipartForm:
    """The conversion between an endpoint's arguments and the fields of a multipart form.

    Attributes
    ----------
    encode
        Takes the arguments that are not in the path, and returns the fields by name.
    decode
        The inverse of `encode`. Its signature declares the fields.
    filename_fields
        By file field, the response field that repeats the file's name. The client restores that
        name, since a multipart header cannot carry every character of a path.
    """

    encode: Callable[..., dict[str, Any]]
    decode: Callable[..., tuple[Any, ...]]
    filename_fields: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Endpoint[**Arguments, Response]:
    """One public operation.

    Attributes
    ----------
    scope
        The scope that the caller's key needs.
    request_class
        The class whose slots the request uses. The default is "read" for GET, otherwise "write".
    status_code
        The status of a success. A declaration that returns None has 204.
    body_limit
        The limit on the request's body. An endpoint with a `form` has the "upload" limit.
    requires_all_collections
        Whether a key that is limited to some collections is refused.
    waits_for_job
        Whether the response is a job, for which an HTTP caller can wait with `?wait=SECONDS`.
    result_type
        For a job with a result: without `wait`, HTTP responds with the finished job's result.
    omits_none
        Whether the JSON response omits the fields that are None.
    media_type
        For a response of bytes, or of an iterator of bytes.
    download_name
        The file name under which a browser saves the response.
    """

    declaration: Callable[Arguments, Response]
    method: Method
    path: str
    tag: str
    scope: Scope
    request_class: RequestClass
    status_code: int = 200
    form: MultipartForm | None = None
    body_limit: BodyLimit = "json"
    requires_all_collections: bool = False
    waits_for_job: bool = False
    result_type: type[Message] | None = None
    omits_none: bool = False
    media_type: str | None = None
    download_name: str | None = None

    @property
    def name(self) -> str:
        """The name of the declaration, and of the OpenAPI operation."""
        return self.declaration.__name__

    @cached_property
    def signature(self) -> inspect.Signature:
        """The declaration's parameters and return type."""
        return inspect.signature(self.declaration)

    @cached_property
    def parameter_locations(self) -> dict[str, ParameterLocation]:
        """Where each parameter is sent, in the order of the signature."""
        locations: dict[str, ParameterLocation] = {"body": "body", "stream": "stream"}
        locations |= dict.fromkeys(PATH_PLACEHOLDER.findall(self.path), "path")
        default_location: ParameterLocation = "form" if self.form else "query"
        return {name: locations.get(name, default_location) for name in self.signature.parameters}


class EndpointOptions(TypedDict, total=False):
    """The optional attributes of `Endpoint`."""

    request_class: RequestClass
    status_code: int
    form: MultipartForm
    body_limit: BodyLimit
    requires_all_collections: bool
    waits_for_job: bool
    result_type: type[Message]
    omits_none: bool
    media_type: str
    download_name: str


class EndpointGroup:
    """The endpoints of one OpenAPI tag, in the order in which their paths are matched."""

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self.endpoints: list[Endpoint[..., Any]] = []

    def declare[**Arguments, Response](
        self, method: Method, path: str, scope: Scope, **options: Unpack[EndpointOptions]
    ) -> Callable[[Callable[Arguments, Response]], Endpoint[Arguments, Response]]:
        """Return a decorator that turns a declaration into an endpoint of this group.

        A `path` that does not start with "/" is relative to `COLLECTION_PATH`.
        """
        if not path.startswith("/"):
            path = f"{COLLECTION_PATH}/{path}"
        options.setdefault("request_class", "read" if method == "GET" else "write")
        if "form" in options:
            options["body_limit"] = "upload"

        def add_endpoint(
            declaration: Callable[Arguments, Response],
        ) -> Endpoint[Arguments, Response]:
            endpoint = Endpoint(declaration, method, path, self._tag, scope, **options)
            self.endpoints.append(endpoint)
            return endpoint

        return add_endpoint
