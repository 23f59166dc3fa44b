"""The HTTP client, which builds each request from its endpoint's declaration."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, Self, cast
from urllib.parse import quote

import httpx
from pydantic import TypeAdapter

from podoba.client.retry import call_with_retries
from podoba_core.contracts.api.uploads import Upload
from podoba_core.contracts.base import Message
from podoba_core.contracts.endpoints.base import PATH_PLACEHOLDER, Endpoint
from podoba_core.contracts.errors import Busy, Invalid, PodobaError, Unreachable, build_error

# A restore, or a first request that downloads a model, can take this long.
RESPONSE_TIMEOUT_SECONDS = 3600
CONNECT_TIMEOUT_SECONDS = 10
BUSY_TIMEOUT_SECONDS = 60


def _parse_error(response: httpx.Response) -> PodobaError:
    if response.headers.get("content-type") == "application/problem+json":
        problem = response.json()
        error = build_error(problem["code"], problem["detail"])
        retry_after = response.headers.get("retry-after", "")
        if isinstance(error, Busy) and retry_after.isdecimal():
            error.retry_after_seconds = max(1, int(retry_after))
        return error
    return Unreachable(
        f"{response.url.host} answered {response.status_code}, but not as Podoba does"
    )


def _encode_path_segment(parameter_name: str, value: str) -> str:
    """Return `value` percent-encoded, or raise `Invalid` if it is a dot segment.

    URL normalization removes dot segments, so `DELETE .../plans/..` would drop the collection.
    """
    if value in (".", ".."):
        raise Invalid(f"`{parameter_name}` cannot be {value!r}")
    return quote(value, safe="")


@cache
def _get_response_adapter(endpoint: Endpoint[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(endpoint.signature.return_annotation)


class _RequestBuilder:
    """Distributes an endpoint's arguments over the path, the query and the body."""

    def __init__(self, endpoint: Endpoint[..., Any], arguments: tuple[Any, ...]) -> None:
        self._endpoint = endpoint
        self._path_values: dict[str, str] = {}
        # Without `wait`, the server would respond only when the job has its result.
        self._query: dict[str, Any] = {"wait": 0} if endpoint.result_type else {}
        self._body_options: dict[str, Any] = {}
        self._uploads: list[tuple[str, Upload]] = []
        form_arguments = []
        locations = endpoint.parameter_locations.items()
        for (name, location), value in zip(locations, arguments, strict=False):
            match location:
                case "path":
                    self._path_values[name] = _encode_path_segment(name, value)
                case "body":
                    self._body_options["json"] = value.model_dump(mode="json", exclude_unset=True)
                case "stream":
                    self._body_options["content"] = value
                case "form":
                    form_arguments.append(value)
                case "query":
                    self._query |= dict(value) if isinstance(value, Message) else {name: value}
        if endpoint.form:
            self._add_form_fields(endpoint.form.encode(*form_arguments))

    def _add_form_fields(self, fields: dict[str, Any]) -> None:
        text_fields = self._body_options["data"] = {}
        for name, value in fields.items():
            items = value if isinstance(value, list) else [value]
            if items and isinstance(items[0], Upload):
                self._uploads += [(name, upload) for upload in items]
            elif value is not None:
                text_fields[name] = value

    def build_options(self, resources: ExitStack) -> dict[str, Any]:
        """Return the arguments of `httpx.Client.stream`. `resources` closes the uploads' files."""
        if "content" in self._body_options:
            self._body_options["content"].seek(0)
        path = PATH_PLACEHOLDER.sub(lambda match: self._path_values[match[1]], self._endpoint.path)
        files = [
            (name, (upload.name, resources.enter_context(upload.open())))
            for name, upload in self._uploads
        ]
        return {
            "method": self._endpoint.method,
            "url": path,
            "params": {name: value for name, value in self._query.items() if value is not None},
            "files": files or None,
            **self._body_options,
        }

    def get_filenames(self) -> dict[str, str]:
        """Return the uploads' names, by the response field that repeats each."""
        fields = self._endpoint.form.filename_fields if self._endpoint.form else {}
        return {fields[name]: upload.name for name, upload in self._uploads if name in fields}


class HttpTransport:
    """Calls the endpoints of the gateway at `url`. It can be shared between threads."""

    def __init__(self, url: str, api_key: str | None, trust_env: bool = True) -> None:
        try:
            self._client = httpx.Client(
                base_url=url if "://" in url else f"http://{url}",
                headers={"Authorization": f"Bearer {api_key.strip()}"} if api_key else {},
                timeout=httpx.Timeout(RESPONSE_TIMEOUT_SECONDS, connect=CONNECT_TIMEOUT_SECONDS),
                trust_env=trust_env,
            )
        except (httpx.InvalidURL, UnicodeError) as error:
            raise Invalid(f"the gateway's URL or key cannot be used: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the HTTP connections."""
        self._client.close()

    def _open_response(self, request: _RequestBuilder) -> tuple[httpx.Response, ExitStack]:
        """Send the request once. Return a successful response, and the stack that closes it."""
        with ExitStack() as resources:
            options = request.build_options(resources)
            response = resources.enter_context(self._client.stream(**options))
            if not response.is_success:
                response.read()
                raise _parse_error(response)
            return response, resources.pop_all()

    @contextmanager
    def _send_request(self, request: _RequestBuilder) -> Iterator[httpx.Response]:
        """Yield a successful response whose body is not read yet, or raise the server's error."""
        try:
            response, resources = call_with_retries(
                lambda: self._open_response(request), BUSY_TIMEOUT_SECONDS
            )
            with resources:
                yield response
        except httpx.TransportError as error:
            address = self._client.base_url.copy_with(userinfo=b"")
            raise Unreachable(f"no gateway answers at {address}: {error}") from error

    def _stream_response(self, request: _RequestBuilder) -> Iterator[bytes]:
        with self._send_request(request) as response:
            yield from response.iter_bytes()

    def _fetch_response(self, endpoint: Endpoint[..., Any], request: _RequestBuilder) -> Any:
        response_type = endpoint.signature.return_annotation
        if response_type == Iterator[bytes]:
            return self._stream_response(request)
        with self._send_request(request) as response:
            content = response.read()
        if response_type is None:
            return None
        if response_type is bytes:
            return content
        data = response.json()
        if filenames := request.get_filenames():
            data |= filenames
        # A newer gateway may respond with fields that this client does not know.
        return _get_response_adapter(endpoint).validate_python(data, extra="ignore")

    def call[**Arguments, Response](
        self,
        endpoint: Endpoint[Arguments, Response],
        /,
        *arguments: Arguments.args,
        **_: Arguments.kwargs,
    ) -> Response:
        """Send the endpoint's request, and return its parsed response."""
        return cast(Response, self._fetch_response(endpoint, _RequestBuilder(endpoint, arguments)))
