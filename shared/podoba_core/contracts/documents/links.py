"""The stored form of a verified duplicate pair."""

from podoba_core.contracts.api.duplicates import Edit, Level
from podoba_core.contracts.base import Message


class Link(Message):
    """A verified duplicate pair.

    Attributes
    ----------
    a, b : str
        The SHA-256 hashes of the two files; `a` sorts before `b`.
    distance : float
        From 0 to 1, where 1 is the limit of what `level` accepts.
    matrix : tuple of float
        The affine map from the unit square of `a` to that of `b`, as a row-major 2 x 3 matrix.
    """

    a: str
    b: str
    level: Level
    distance: float = 0
    matrix: tuple[float, float, float, float, float, float] = (1, 0, 0, 0, 1, 0)
    edits_of_a: list[Edit] = []
    edits_of_b: list[Edit] = []

    def get_edits(self, sha256: str) -> list[Edit]:
        """Return the edits that only the file with the hash `sha256` has."""
        return self.edits_of_a if sha256 == self.a else self.edits_of_b

    def get_other_hash(self, sha256: str) -> str:
        """Return the hash of the pair's other file."""
        return self.b if sha256 == self.a else self.a
