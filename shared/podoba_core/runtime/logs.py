"""Logging configuration for long-running processes: JSON Lines, or plain text on a terminal."""

import logging
import sys

import structlog
from structlog.typing import EventDict, Processor

from podoba_core.runtime.context import request_id
from podoba_core.runtime.settings import Settings

# These log every message and request, which duplicates Podoba's log lines.
_VERBOSE_LOGGERS = (
    "botocore",
    "celery",
    "kombu",
    "httpx",
    "httpx2",
    "uvicorn",
    "watchfiles",
    "PIL",
)


def _add_request_id(_: object, __: str, event: EventDict) -> EventDict:
    return {**event, "request_id": request_id.get()} if request_id.get() else event


def configure_logging(settings: Settings) -> None:
    """Send all log records and warnings to stderr, at `settings.log_level`."""
    renderer: Processor
    if sys.stderr.isatty():
        renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    else:
        renderer = structlog.processors.JSONRenderer()
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[
                structlog.stdlib.add_log_level,
                structlog.stdlib.add_logger_name,
                structlog.stdlib.ExtraAdder(),
                _add_request_id,
                structlog.processors.TimeStamper(fmt="iso"),
                # Plain tracebacks: the rich ones print local variables, which can hold secrets.
                structlog.processors.format_exc_info,
            ],
            processor=renderer,
        )
    )
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper(), force=True)
    logging.captureWarnings(True)
    for logger_name in _VERBOSE_LOGGERS:
        logging.getLogger(logger_name).setLevel(logging.WARNING)
