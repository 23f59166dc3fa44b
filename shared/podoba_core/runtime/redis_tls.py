"""TLS options of a Redis URL, in the spelling that both redis-py and kombu accept."""

import ssl
from urllib.parse import parse_qsl, urlencode, urlsplit

from podoba_core.contracts.errors import Invalid

# Without them, kombu verifies nothing.
_VERIFICATION_OPTIONS = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"}
_ENABLED_VALUES = {"required", "cert_required", "true", "yes", "1"}


def require_tls_verification(url: str) -> str:
    """Return `url` with certificate and host name verification enabled, if it is rediss://.

    Raises `Invalid` if an option disables verification or cannot take effect.
    """
    parts = urlsplit(url)
    options = dict(parse_qsl(parts.query))
    if parts.scheme != "rediss":
        if tls_options := sorted(name for name in options if name.startswith("ssl_")):
            raise Invalid(f"the Redis URL has {tls_options[0]}, which requires rediss://")
        return url
    for name in _VERIFICATION_OPTIONS.keys() & options.keys():
        if options[name].lower() not in _ENABLED_VALUES:
            raise Invalid(
                f"the Redis URL has {name}={options[name]}, but rediss:// always verifies the "
                "server; for a private CA, use ssl_ca_certs=PATH instead"
            )
    if ca_file := options.get("ssl_ca_certs"):
        try:
            ssl.create_default_context(cafile=ca_file)
        except OSError as error:
            raise Invalid(
                f"ssl_ca_certs={ca_file} in the Redis URL is not a readable PEM file: {error}"
            ) from None
    return parts._replace(query=urlencode(options | _VERIFICATION_OPTIONS)).geturl()
