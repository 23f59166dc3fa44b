"""Models for segmenting an image into regions."""

from pydantic import Field

from podoba_core.contracts.base import ImageBytes, Message, Text

DEFAULT_SEGMENTER = "kmeans"


class Segment(Message):
    """A request to segment an image."""

    method: Text = DEFAULT_SEGMENTER
    overlay: bool = Field(
        False, description="Also return an image with the regions drawn and numbered."
    )
    labels: bool = Field(False, description="Also return the region number of each pixel.")


class Region(Message):
    """One region of a segmentation. Coordinates are in pixels of the upright image."""

    number: int = Field(description="Starts at 1 for the largest region.")
    weight: float = Field(description="The fraction of the image that the region covers.")
    color: str = Field(description="The mean color, as #rrggbb.")
    color_name: str
    texture: list[float]
    box: list[int] = Field(description="The bounding box: x, y, width and height.")
    centroid: list[int]
    outline: list[list[int]] = Field(
        description="The (x, y) contour of the largest connected part."
    )
    touches: list[int] = Field(description="The numbers of the adjacent regions.")
    words: dict[str, str] = Field(
        description="A word each for its color, position, size, elongation and texture."
    )
    concepts: list[str]


class Segmentation(Message):
    """The regions of the image `query`."""

    query: str
    method: str
    width: int
    height: int
    regions: list[Region]
    overlay: ImageBytes | None = Field(
        None, repr=False, description="A JPEG of at most 400 x 400 pixels."
    )
    labels: ImageBytes | None = Field(
        None, repr=False, description="The region numbers, as a 16-bit PNG of the overlay's size."
    )
