"""Translation of one Redis URL to a redis-py client and to kombu's connection options."""

import re
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

import redis
from redis.sentinel import Sentinel

from podoba_core.contracts.errors import Invalid
from podoba_core.runtime.redis_tls import require_tls_verification

DEFAULT_SENTINEL_PORT = 26379
_TIMEOUTS = {"socket_connect_timeout": 2, "socket_timeout": 5}
_URL_FORMS = {
    "redis": "redis://[USER:PASSWORD@]HOST[:PORT][/DB]",
    "rediss": "rediss://[USER:PASSWORD@]HOST[:PORT][/DB]",
    "unix": "unix://[USER:PASSWORD@]/PATH[?db=DB]",
    "sentinel": (
        "sentinel://[USER:PASSWORD@]HOST[:PORT][,HOST[:PORT]...][/DB]"
        "?master_name=NAME[&sentinel_password=PASSWORD]"
    ),
}
_SENTINEL_URL_PATTERN = re.compile(
    r"(?P<prefix>sentinel://([^/?]*@)?)(?P<hosts>[^/?]*)(?P<rest>.*)"
)


class _RedisUrl(NamedTuple):
    """A validated URL. With several sentinels, `text` and `parts` have only the first one."""

    text: str
    parts: SplitResult
    options: dict[str, str]
    database: int
    sentinels: list[SplitResult]

    @property
    def credentials(self) -> dict[str, Any]:
        """The decoded `username` and `password` of the Redis server."""
        values = {"username": self.parts.username, "password": self.parts.password}
        return {name: unquote(value) for name, value in values.items() if value}

    @property
    def sentinel_options(self) -> dict[str, Any]:
        """The options of the connections to the sentinels themselves."""
        return _TIMEOUTS | {"password": self.options.get("sentinel_password")}


def _split_sentinel_url(url: str) -> list[str]:
    """Return one URL for each host of a sentinel:// URL, or no URL for another scheme."""
    if not (match := _SENTINEL_URL_PATTERN.fullmatch(url)):
        return []
    return [f"{match['prefix']}{host}{match['rest']}" for host in match["hosts"].split(",")]


def _parse_url(url: str) -> _RedisUrl:
    """Parse `url`, or raise `Invalid`. No error message contains a password."""
    scheme = url.partition("://")[0]
    if scheme not in _URL_FORMS:
        raise Invalid("a Redis URL must start with redis://, rediss://, unix:// or sentinel://")
    form_error = Invalid(f"the Redis URL must have the form {_URL_FORMS[scheme]}")
    try:
        sentinels = [*map(urlsplit, _split_sentinel_url(url))]
        text = require_tls_verification(sentinels[0].geturl() if sentinels else url)
        parts = urlsplit(text)
        options = dict(parse_qsl(parts.query))
        path_database = "" if scheme == "unix" else parts.path.strip("/")
        database = int(options.get("db") or path_database or 0)
        has_port_zero = any(address.port == 0 for address in (parts, *sentinels))
    except ValueError:
        raise form_error from None
    if scheme == "unix":
        is_valid = bool(parts.path) and not parts.hostname and options.keys() <= {"db"}
    elif scheme == "sentinel":
        is_valid = options.keys() - {"sentinel_password"} == {"master_name"} and all(
            sentinel.hostname for sentinel in sentinels
        )
    else:
        is_valid = True
    if has_port_zero or not is_valid:
        raise form_error
    return _RedisUrl(text, parts, options, database, sentinels)


def create_redis_client(url: str) -> redis.Redis:
    """Create a Redis client with short timeouts and, for rediss://, TLS verification."""
    parsed = _parse_url(url)
    if not parsed.sentinels:
        return redis.Redis.from_url(parsed.text, **_TIMEOUTS)
    addresses = [
        (str(sentinel.hostname), sentinel.port or DEFAULT_SENTINEL_PORT)
        for sentinel in parsed.sentinels
    ]
    manager: Any = Sentinel(addresses, sentinel_kwargs=parsed.sentinel_options)
    client: redis.Redis = manager.master_for(
        parsed.options["master_name"], db=parsed.database, **parsed.credentials, **_TIMEOUTS
    )
    return client


def build_broker_config(url: str) -> tuple[str, dict[str, Any]]:
    """Return the broker URL and the transport options with which kombu connects to `url`."""
    parsed = _parse_url(url.replace(";", "%3B"))  # kombu splits a list of URLs at semicolons
    if parsed.parts.scheme == "unix":
        path = quote(unquote(parsed.parts.path))
        return f"redis+socket://{parsed.parts.netloc}{path}?virtual_host={parsed.database}", {}
    if not parsed.sentinels:
        return parsed.text, {}
    urls = [f"sentinel://{sentinel.netloc}/{parsed.database}" for sentinel in parsed.sentinels]
    return ";".join(urls), {
        "master_name": parsed.options["master_name"],
        "sentinel_kwargs": parsed.sentinel_options,
    }
