"""The FastAPI application."""

import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI
from pydantic.warnings import UnsupportedFieldAttributeWarning

from podoba.gateway.http import job_progress, page_routes, status_routes
from podoba.gateway.http.admission_middleware import AdmissionMiddleware
from podoba.gateway.http.endpoint_routes import build_endpoint_router
from podoba.gateway.http.observability_middleware import ObservabilityMiddleware
from podoba.gateway.http.problems import PROBLEM_MEDIA_TYPE, Problem, register_exception_handlers
from podoba.gateway.http.sns_middleware import SnsMiddleware
from podoba.gateway.service import Gateway
from podoba_core.runtime.settings import ApiKey

# FastAPI silences this about its own fields, but messages are built later than it expects.
warnings.filterwarnings("ignore", category=UnsupportedFieldAttributeWarning)


def create_app(gateway: Gateway, keys: Sequence[ApiKey], roots: list[str] | None) -> FastAPI:
    """Return the application. Callers may have it read only under `roots`, unless that is None."""
    problem: dict[str, Any] = {
        "description": "An RFC 9457 problem",
        "content": {PROBLEM_MEDIA_TYPE: {"schema": Problem.model_json_schema()}},
    }
    app = FastAPI(
        title="Podoba",
        version=version("podoba"),
        # FastAPI's documentation pages load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        openapi_url=None,  # `status_routes` serves it as a strict route
        redirect_slashes=False,
        responses={"4XX": problem, "5XX": problem},
    )
    app.state.gateway = gateway
    app.state.limiters = gateway.limiters
    app.include_router(build_endpoint_router())
    for module in (job_progress, status_routes, page_routes):
        app.include_router(module.router)
    register_exception_handlers(app)
    app.add_middleware(
        AdmissionMiddleware, keys=keys, roots=roots, rate_limit=gateway.settings.rate_limit
    )
    app.add_middleware(SnsMiddleware)
    app.add_middleware(ObservabilityMiddleware)
    return app
