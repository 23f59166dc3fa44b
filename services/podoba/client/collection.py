"""The Python API. `Library` and `Client` are this class over different connections."""

from typing import Self

from podoba.client.mixins.duplicates import DuplicatesMixin
from podoba.client.mixins.semantics import SemanticsMixin
from podoba.client.mixins.tuning import TuningMixin
from podoba.client.mixins.verification import VerificationMixin


class Collection(TuningMixin, DuplicatesMixin, SemanticsMixin, VerificationMixin):
    """One collection of images. Its methods are in `podoba.client.mixins`, by topic."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connection, which all collections from `collection` share."""
        self.connection.close()

    def collection(self, name: str) -> Collection:
        """Return another collection over the same connection."""
        return Collection(self.connection, name)
