"""Every route of the HTTP application, with a valid request for each."""

import re
from functools import cache
from types import SimpleNamespace
from typing import NamedTuple

from fastapi import params
from fastapi.routing import iter_route_contexts

from podoba.gateway.http.app import create_app
from podoba_core.runtime.settings import Settings
from tests.support.images import build_noise_image, encode_image
from tests.support.servers import StubHttpServer

COLLECTION_PREFIX = "/v1/collections/{collection}"
IMAGE_CONTENT = encode_image(build_noise_image(0))
_FILE_BODY = {"files": [("file", ("query.jpg", IMAGE_CONTENT))]}
_SEARCH_BODY = {"json": {"id": "a", "where": "metadata.sku=1"}}
# By endpoint. A JSON route that is not listed gets `{}`, and a form route one `file`.
_REQUEST_BODIES = {
    "assess": {"json": {"task": "labels", "labeller": {"examples": "id=a"}}},
    "annotate_stored": {"json": {"id": "a"}},
    "add_by_reference": {"json": {"images": [{"location": "a.jpg"}], "profile": "fast"}},
    "change_images": {"json": {"changes": [{"id": "a", "labels": ["x"]}]}},
    "compare": {"files": [("a", IMAGE_CONTENT), ("b", IMAGE_CONTENT)], "data": {"profile": "fast"}},
    "decide": {"json": {"action": "keep", "ids": ["a"]}},
    "delete_images": {"json": {"where": "id=b"}},
    "edit_template": {"json": {"like": ["a"]}},
    "edit_template_by_upload": {"files": [("like_file", ("query.jpg", IMAGE_CONTENT))]},
    "put_image": {"content": IMAGE_CONTENT, "params": {"profile": "fast"}},
    "relocate_directory": {"json": {"old": "old", "new": "photos"}},
    "save_concepts": {"json": {"text": "lawn = green"}},
    "save_plan": {"json": {"stages": [{"op": "retrieve", "using": {"gist": 1}}]}},
    "save_template": {"json": {"like": ["a"]}},
    "save_watch": {"json": {"paths": ["photos"]}},
    "scan_folders": {"json": {"profile": "fast"}},
    "search_by_id_or_words": _SEARCH_BODY,
    "start_session": _SEARCH_BODY,
    "take_bucket_events": {"json": {"Records": []}},
    "upload_images": _FILE_BODY | {"data": {"profile": "fast"}},
}


@cache
def _start_receiver():
    return StubHttpServer()


class Route(NamedTuple):
    """One method of one path."""

    method: str
    path: str
    endpoint_name: str
    body_kind: str  # json, form, raw or none

    def __str__(self):
        return f"{self.method} {self.path.removeprefix(COLLECTION_PREFIX) or self.path}"

    def build_request(self, **path_parameters):
        """Return the arguments of `httpx.request`. An omitted path parameter is "a"."""
        url = re.sub(r"\{(\w+).*?}", lambda match: path_parameters.get(match[1], "a"), self.path)
        if self.endpoint_name == "save_webhook":
            return {"method": self.method, "url": url, "json": {"url": _start_receiver().url}}
        default_body = {"json": {"json": {}}, "form": _FILE_BODY}.get(self.body_kind, {})
        body = _REQUEST_BODIES.get(self.endpoint_name, default_body)
        return {"method": self.method, "url": url, **body}


def _get_body_kind(route):
    if route.body_field:
        return "form" if isinstance(route.body_field.field_info, params.Form) else "json"
    return "raw" if "requestBody" in (route.openapi_extra or {}) else "none"


def list_routes():
    """Return all routes of the application, including those that are not declared endpoints."""
    app = create_app(SimpleNamespace(settings=Settings.load(), limiters={}), [], None)
    return [
        Route(method, route.path, route.name, _get_body_kind(route))
        for route in iter_route_contexts(app.routes)
        for method in sorted(route.methods - {"HEAD"})
    ]
