"""The mapping from descriptors to the services that extract and score them."""

from collections.abc import Container, Iterable

from podoba_core.contracts.rpc.operation import SIGNATURE_SERVICES
from podoba_core.vision.descriptor import Descriptor, SignatureSource
from podoba_core.vision.registry import DESCRIPTORS, get_descriptor_by_key

_SERVICE_BY_SOURCE: dict[SignatureSource, str] = {
    "pixels": "extraction",
    "thumbnail": "segmentation",
    "signature": "shape",
}


def get_service(descriptor: Descriptor) -> str:
    """Return the name of the service that extracts and scores `descriptor`."""
    return _SERVICE_BY_SOURCE[descriptor.source]


def find_next_service(keys: Iterable[str]) -> str | None:
    """Return the first service that extracts any of `keys`, or None if `keys` is empty."""
    required_services = {get_service(get_descriptor_by_key(key)) for key in keys}
    return next((name for name in SIGNATURE_SERVICES if name in required_services), None)


def find_service_after(service: str, keys: Container[str]) -> str | None:
    """Return the first service after `service` that extracts any of `keys`, or None.

    Unknown keys are ignored, since a newer version of Podoba may have enabled them.
    """
    required_services = {
        get_service(descriptor) for descriptor in DESCRIPTORS if descriptor.key in keys
    }
    later_services = SIGNATURE_SERVICES[SIGNATURE_SERVICES.index(service) + 1 :]
    return next((name for name in later_services if name in required_services), None)
