"""`Client`, the Python API over HTTP."""

import os
from collections.abc import Callable

from podoba.client.collection import Collection
from podoba.client.connection import Connection, Transport
from podoba.client.http_transport import HttpTransport


class _GatewayConnection(Connection):
    def __init__(self, transport: HttpTransport) -> None:
        self._transport = transport

    def run_action[Result](
        self, action: Callable[[Transport], Result], needs_background_work: bool = False
    ) -> Result:
        return action(self._transport)

    def close(self) -> None:
        self._transport.close()


class Client(Collection):
    """A collection behind the gateway at `url`. `api_key` defaults to PODOBA_API_KEY."""

    def __init__(self, url: str, collection: str = "default", api_key: str | None = None) -> None:
        transport = HttpTransport(url, api_key or os.environ.get("PODOBA_API_KEY"))
        super().__init__(_GatewayConnection(transport), collection)
