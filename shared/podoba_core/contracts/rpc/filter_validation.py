"""Operations that let the gateway compare a filter with the stored images."""

from podoba_core.contracts.api.images import Count
from podoba_core.contracts.base import Message
from podoba_core.contracts.filters import MetadataType
from podoba_core.contracts.rpc.indexing import FindRequest
from podoba_core.contracts.rpc.operation import CollectionRequest, Operation


class MetadataTypesRequest(CollectionRequest):
    """A request for the types of the values stored under the metadata `keys`."""

    keys: list[str]


class MetadataTypes(Message):
    """The stored types of each requested key; an empty list if no image has the key.

    The elements of a list value count by their own types.
    """

    types: dict[str, list[MetadataType]]


# Counts every record that matches `clauses`, in any state; `limit` and `cursor` do not apply.
COUNT_IMAGES = Operation("indexing", "count_images", FindRequest, Count)
GET_METADATA_TYPES = Operation(
    "indexing", "get_metadata_types", MetadataTypesRequest, MetadataTypes
)
