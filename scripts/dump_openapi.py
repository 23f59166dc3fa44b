"""Print the HTTP API's OpenAPI document without starting a server."""

import json
from types import SimpleNamespace

from podoba.gateway.http.app import create_app
from podoba_core.runtime.settings import Settings

app = create_app(SimpleNamespace(settings=Settings.load(), limiters={}), [], None)
print(json.dumps(app.openapi()))
