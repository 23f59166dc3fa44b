"""Connections to the nodes of a Qdrant server: failover, timeouts and error classification."""

import json
import random
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar

import httpx
from qdrant_client import QdrantClient
from qdrant_client.common.client_exceptions import QdrantException
from qdrant_client.http.exceptions import (
    ApiException,
    ResponseHandlingException,
    UnexpectedResponse,
)

from podoba.indexing.vector_store.base import RequestRejected
from podoba_core.contracts.errors import PodobaError, Unavailable

MIN_SERVER_VERSION = "1.21"
DEFAULT_HTTP_PORT = 6333
CONNECT_TIMEOUT_SECONDS = 2
RESPONSE_TIMEOUT_SECONDS = 15.0
# Qdrant closes a connection that is idle for 5 s, and a request sent at that moment would fail.
KEEPALIVE_SECONDS = 2
# A node fails one write to a shard when it discovers that the shard's leader is down.
ATTEMPTS_PER_NODE = 2
MAX_ERROR_CHARACTERS = 300

_MISSING_COLLECTION_PATTERN = re.compile(r"Collection `[^`]+` doesn't exist")
_response_timeout = ContextVar("response_timeout", default=RESPONSE_TIMEOUT_SECONDS)


class CollectionMissing(Unavailable):
    """Qdrant has no collection of the requested name."""


class ResponseTimeout(Unavailable):
    """A node received the request but did not respond in time. It may still execute it."""


class _NodeFailed(Unavailable):
    """A node is unreachable or had an internal error. Another attempt may succeed."""


def _set_timeouts(
    request: httpx.Request, send: Callable[[httpx.Request], httpx.Response]
) -> httpx.Response:
    timeout = httpx.Timeout(_response_timeout.get(), connect=CONNECT_TIMEOUT_SECONDS)
    request.extensions["timeout"] = timeout.as_dict()
    return send(request)


def create_client(url: str, api_key: str | None = None) -> QdrantClient:
    """Return a client for one node. The default port is 443 for https, and otherwise 6333."""
    client = QdrantClient(
        url,
        port=443 if url.lower().startswith("https://") else DEFAULT_HTTP_PORT,
        headers={"api-key": api_key} if api_key else None,  # `api_key=` warns on plain HTTP
        check_compatibility=False,
        limits=httpx.Limits(max_connections=None, keepalive_expiry=KEEPALIVE_SECONDS),
    )
    client.http.client.add_middleware(_set_timeouts)
    return client


def _read_error_message(response: UnexpectedResponse) -> str:
    message = response.content.decode(errors="replace")
    with suppress(ValueError, LookupError, TypeError):
        message = str(json.loads(message)["status"]["error"])
    return " ".join(message.split())[:MAX_ERROR_CHARACTERS] or response.reason_phrase


def _convert_error(error: ApiException | QdrantException) -> PodobaError:
    if isinstance(error, ResponseHandlingException):
        if isinstance(error.source, httpx.ReadTimeout | httpx.WriteTimeout):
            return ResponseTimeout("Qdrant did not respond in time")
        return _NodeFailed(f"the connection to Qdrant failed: {error.source}")
    if not isinstance(error, UnexpectedResponse):
        return Unavailable(f"Qdrant limits the request rate: {error}")
    status, message = error.status_code or 500, _read_error_message(error)
    if status in (401, 403):
        return Unavailable(f"Qdrant denied access; check PODOBA_QDRANT_API_KEY: {message}")
    if status == 404 and _MISSING_COLLECTION_PATTERN.search(message):
        return CollectionMissing(message)
    if status in (404, 405):
        return _NodeFailed(
            f"Qdrant responded with status {status}; check that PODOBA_QDRANT_URL names the REST "
            f"API of Qdrant {MIN_SERVER_VERSION} or newer: {message}"
        )
    if status in (400, 413, 422):
        return RequestRejected(f"Qdrant rejected the request: {message}")
    error_class = _NodeFailed if status >= 500 else Unavailable
    return error_class(f"Qdrant failed with status {status}: {message}")


def _call_node[Result](
    client: QdrantClient, request: Callable[[QdrantClient], Result], timeout: float
) -> Result:
    with _response_timeout.set(timeout):
        try:
            return request(client)
        except (ApiException, QdrantException) as error:
            raise _convert_error(error) from error


class NodePool:
    """Clients for the nodes of one Qdrant cluster. Requests go to one node until it fails.

    A node that has just restarted may serve outdated replicas until it has rejoined the
    consensus, so the pool does not return to a node merely because it is up again.
    """

    def __init__(self, clients: Sequence[QdrantClient]) -> None:
        self._clients = clients
        self._current_index = random.randrange(len(clients))  # spreads processes over the nodes

    def call[Result](
        self,
        request: Callable[[QdrantClient], Result],
        timeout: float = RESPONSE_TIMEOUT_SECONDS,
    ) -> Result:
        """Return the result of an idempotent `request`, from the first node that executes it."""
        deadline, node_count = time.monotonic() + timeout, len(self._clients)
        first_index, errors = self._current_index, list[Unavailable]()
        for attempt in range(ATTEMPTS_PER_NODE * node_count):
            index = (first_index + attempt) % node_count
            try:
                result = _call_node(self._clients[index], request, timeout)
            except ResponseTimeout:
                self._current_index = (index + 1) % node_count
                raise
            except (_NodeFailed, CollectionMissing) as error:  # a lagging node may lack it
                errors.append(error)
                if time.monotonic() > deadline:
                    break
            else:
                self._current_index = index
                return result
        raise next((error for error in errors if isinstance(error, CollectionMissing)), errors[-1])

    def call_all[Result](self, request: Callable[[QdrantClient], Result]) -> list[Result]:
        """Return each node's result of `request`, or raise the error of a node that fails."""
        try:
            return [NodePool([client]).call(request) for client in self._clients]
        except _NodeFailed as error:
            raise Unavailable(f"this needs every node in PODOBA_QDRANT_URL, but {error}") from error

    def close(self) -> None:
        """Close all connections."""
        for client in self._clients:
            client.close()
