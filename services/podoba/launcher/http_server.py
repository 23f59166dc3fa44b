"""The socket and the Uvicorn server of the gateway's HTTP API."""

import socket

import uvicorn
from fastapi import FastAPI

from podoba.gateway.http.access import is_loopback
from podoba_core.contracts.errors import Invalid, Unavailable
from podoba_core.runtime.settings import Settings

SHUTDOWN_TIMEOUT_SECONDS = 10
# Longer than clients and load balancers keep an idle connection, so that they close it first.
KEEP_ALIVE_TIMEOUT_SECONDS = 75
LISTEN_BACKLOG = 2048


def create_http_server(app: FastAPI) -> uvicorn.Server:
    """Return a server for `app`, which is started with `run([listener])`."""
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        timeout_keep_alive=KEEP_ALIVE_TIMEOUT_SECONDS,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    return uvicorn.Server(config)


def create_listening_socket(settings: Settings, host: str, port: int) -> socket.socket:
    """Return a listening socket. A `host` other than loopback requires API keys."""
    if not (is_loopback(host) or settings.api_keys):
        raise Invalid(f"to listen on {host}, which other machines can reach, set PODOBA_API_KEYS")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        raise Unavailable(f"cannot listen on {host}:{port}: {error.strerror}") from error
    # Accepted sockets inherit this; without it each small response waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
