"""Models for concepts: named kinds of regions, defined by expressions over attribute words."""

from pydantic import Field

from podoba_core.contracts import limits
from podoba_core.contracts.base import Message


class ConceptFile(Message):
    """Concept definitions as text, each of the form `name = definition`."""

    text: str = Field(
        max_length=limits.MAX_CONCEPT_FILE_CHARACTERS, examples=["lawn = bottom and green"]
    )


class Concept(Message):
    """A named kind of region."""

    name: str
    definition: str
    own: bool = Field(description="True if the collection defines it; false if it is built in.")


class Ontology(Message):
    """The concepts of a collection, and the vocabulary for defining more."""

    concepts: list[Concept]
    words: dict[str, list[str]] = Field(
        description="The words that a definition can use, by region attribute."
    )
