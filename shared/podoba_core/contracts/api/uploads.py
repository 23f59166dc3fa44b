"""Image files that a caller sends with a request."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import BinaryIO

from podoba_core.contracts.api.images import NewImage


@dataclass(frozen=True)
class Upload:
    """An image file, which is opened only when its bytes are needed."""

    name: str
    open: Callable[[], AbstractContextManager[BinaryIO]]
    attributes: NewImage = field(default_factory=NewImage)


@dataclass(frozen=True)
class QueryFiles:
    """The uploads of a search: its query, and images judged relevant or irrelevant."""

    query: Upload | None = None
    like: Sequence[Upload] = ()
    unlike: Sequence[Upload] = ()
