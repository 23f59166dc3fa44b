"""Process settings, read from PODOBA_* environment variables."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

import platformdirs
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from podoba_core.contracts.api.access import Scope
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.limits import DEFAULT_DECODE_BYTES, ImageLimits
from podoba_core.contracts.validation_errors import format_validation_errors

SQLITE_CATALOG_FILE = "catalog.sqlite"


def _split_comma_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value


DirectoryPath = Annotated[
    Path, AfterValidator(lambda path: Path(os.path.expanduser(path)).absolute())
]
LogLevel = Annotated[Literal["debug", "info", "warning", "error"], BeforeValidator(str.lower)]
CommaList = Annotated[list[str], NoDecode, BeforeValidator(_split_comma_list)]


class ApiKey(BaseModel):
    """An API key, with its scope and the collections that it may access."""

    secret: SecretStr = Field(min_length=16)
    scope: Scope = "admin"
    collections: list[str] = []  # empty means all


def _parse_api_keys(value: Any) -> Any:
    """Parse comma-separated entries of the form SECRET[:SCOPE[:COLLECTION+COLLECTION]]."""
    if not isinstance(value, str):
        return value
    api_keys = []
    for entry in _split_comma_list(value):
        fields: dict[str, Any] = dict(zip(ApiKey.model_fields, entry.split(":", 2), strict=False))
        if "collections" in fields:
            fields["collections"] = fields["collections"].split("+")
        api_keys.append(fields)
    return api_keys


def _normalize_qdrant_urls(value: str) -> str:
    """Return comma-separated URLs that each have a scheme, or raise `ValueError`."""
    urls = [url if "://" in url else f"http://{url}" for url in _split_comma_list(value)]
    for parts in map(urlsplit, urls or [""]):
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected comma-separated URLs of the form http[s]://HOST[:PORT]")
    return ",".join(urls)


def _count_usable_cores() -> int:
    get_affinity = getattr(os, "sched_getaffinity", None)
    return len(get_affinity(0)) if get_affinity else os.cpu_count() or 1


class Settings(BaseSettings):
    """The settings of a process. The field `name` is read from the variable PODOBA_NAME."""

    model_config = SettingsConfigDict(env_prefix="PODOBA_", env_ignore_empty=True)

    library: DirectoryPath = Field(default_factory=lambda: platformdirs.user_data_path("podoba"))
    cache: DirectoryPath = Field(default_factory=lambda: platformdirs.user_cache_path("podoba"))
    model_dir: DirectoryPath | None = None
    device: Literal["auto", "cpu"] = "auto"
    threads: int = Field(default_factory=_count_usable_cores, ge=1)

    broker_url: SecretStr | None = None
    database_url: SecretStr | None = None
    blob_url: str | None = None
    qdrant_url: Annotated[str, AfterValidator(_normalize_qdrant_urls)] | None = None
    qdrant_api_key: SecretStr | None = None
    qdrant_prefix: str = "podoba"
    qdrant_shards: int = Field(1, ge=1)
    qdrant_replicas: int = Field(1, ge=1)
    optimize_after: int = Field(20_000, ge=100)
    lease_seconds: float = Field(20, gt=0)
    query_timeout: float = Field(10, gt=0)

    api_keys: Annotated[list[ApiKey], NoDecode, BeforeValidator(_parse_api_keys)] = []
    roots: CommaList = []
    fetch_hosts: CommaList = []
    webhook_hosts: CommaList = []
    stream: str | None = None
    stream_url: SecretStr | None = None

    max_image_bytes: int = Field(500_000_000, gt=0)
    max_image_pixels: int = Field(250_000_000, gt=0)
    max_decode_bytes: int = Field(DEFAULT_DECODE_BYTES, gt=0)
    max_backlog: int = Field(100_000, gt=0)
    max_concurrent_queries: int | None = Field(None, gt=0)
    rate_limit: int = Field(1000, gt=0)
    max_upload_bytes: int = Field(1_000_000_000, gt=0)

    metrics_host: str = "127.0.0.1"
    metrics_port: int | None = Field(None, ge=1, le=65535)
    log_level: LogLevel = "info"

    @property
    def qdrant_node_urls(self) -> list[str]:
        """The URL of each node in PODOBA_QDRANT_URL."""
        return self.qdrant_url.split(",") if self.qdrant_url else []

    @property
    def image_limits(self) -> ImageLimits:
        """The limits for background work, which waits for the decode budget with no timeout."""
        return ImageLimits(self.max_image_bytes, self.max_image_pixels, self.max_decode_bytes)

    @property
    def request_image_limits(self) -> ImageLimits:
        """The limits for a request, which waits at most `query_timeout` for the decode budget."""
        return replace(self.image_limits, wait_timeout=self.query_timeout)

    def require_shared_catalog(self) -> None:
        """Raise `Invalid` if the settings would let two catalogs use one index or blob store.

        Call it in a process that hosts the indexing service, or that starts one that does.
        """
        if self.qdrant_url and not self.database_url:
            raise Invalid(
                "PODOBA_QDRANT_URL needs PODOBA_DATABASE_URL, such as postgresql://USER:PASSWORD@"
                "HOST/podoba; without it, each indexing process would have a catalog of its own"
            )
        # Another catalog would treat the library's indexes and blobs as its own, and delete them.
        sqlite_path = self.library / SQLITE_CATALOG_FILE
        uses_library = not (self.qdrant_url and self.blob_url)
        if (
            self.database_url
            and uses_library
            and sqlite_path.exists()
            and sqlite_path.stat().st_size
        ):
            raise Invalid(
                f"PODOBA_DATABASE_URL is set, but the library has its own catalog, {sqlite_path}. "
                "Unset the variable; to move to PostgreSQL, restore a backup into a new library"
            )

    @classmethod
    def load(cls, **overrides: Any) -> Self:
        """Read the environment, apply the `overrides` that are not None, or raise `Invalid`."""
        try:
            return cls(**{name: value for name, value in overrides.items() if value is not None})
        except ValidationError as error:
            problems = [
                {**problem, "loc": (f"PODOBA_{problem['loc'][0]}".upper(), *problem["loc"][1:])}
                for problem in error.errors()
            ]
            raise Invalid(format_validation_errors(problems)) from None
        except SettingsError as error:
            raise Invalid(str(error)) from None
