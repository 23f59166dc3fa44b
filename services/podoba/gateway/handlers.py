"""Binding of endpoints to the functions that implement them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Concatenate

from podoba.gateway.caller import Caller
from podoba_core.contracts.endpoints.base import Endpoint


@dataclass(frozen=True)
class EndpointHandler:
    """An endpoint, and a function that takes the caller and then the endpoint's arguments."""

    endpoint: Endpoint[..., Any]
    function: Callable[..., Any]


def bind_endpoint[**Arguments, Response](
    endpoint: Endpoint[Arguments, Response], function: Callable[Arguments, Response]
) -> EndpointHandler:
    """Pair the two, so that mypy checks the function against the declaration."""

    def call_without_caller(
        _: Caller, /, *arguments: Arguments.args, **keywords: Arguments.kwargs
    ) -> Response:
        return function(*arguments, **keywords)

    return EndpointHandler(endpoint, call_without_caller)


def bind_endpoint_with_caller[**Arguments, Response](
    endpoint: Endpoint[Arguments, Response],
    function: Callable[Concatenate[Caller, Arguments], Response],
) -> EndpointHandler:
    """As `bind_endpoint`, for a function whose first parameter is the caller."""
    return EndpointHandler(endpoint, function)
