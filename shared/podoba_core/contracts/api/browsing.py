"""Models for browsing a collection without a query: clusters, outliers and a 2-D map."""

from typing import Literal

from pydantic import Field

from podoba_core.contracts import limits
from podoba_core.contracts.base import Message, Text
from podoba_core.contracts.filters import Where

MapMethod = Literal["isomap", "lle", "mds"]


class Browse(Message):
    """A request for an overview of a collection."""

    map: MapMethod | None = Field(None, description="The method that computes the 2-D coordinates.")
    clusters: int | None = Field(
        None,
        ge=1,
        le=limits.MAX_CLUSTERS,
        description="The number of clusters. By default it is chosen automatically.",
    )
    sample: int = Field(
        2000,
        ge=1,
        le=limits.MAX_OVERVIEW_IMAGES,
        description="The maximum number of images to sample.",
    )
    using: list[Text] = Field(
        [], max_length=8, description="The names of the descriptors that compare the images."
    )
    where: Where = {}


class Placed(Message):
    """An image in an overview, with its cluster and its position on the map."""

    id: str
    source: str
    cluster: int = Field(description="The `number` of the image's cluster.")
    x: float = Field(description="The horizontal map coordinate, from 0 to 1.")
    y: float = Field(description="The vertical map coordinate, from 0 to 1.")
    strangeness: float = Field(
        description="The outlier score: the mean distance to the nearest neighbors."
    )


class Cluster(Message):
    """A group of similar images."""

    number: int = Field(description="Starts at 1 for the largest cluster.")
    size: int = Field(description="The number of sampled images in the cluster.")
    representatives: list[Placed] = Field(
        description="Images near the center, without near-duplicates."
    )


class Overview(Message):
    """The clusters, outliers and map of a sample of a collection."""

    total: int = Field(
        description="The number of images that match the filter; `images` is a sample of them."
    )
    map: str = Field(description="The method that computed the coordinates.")
    clusters: list[Cluster]
    outliers: list[Placed]
    images: list[Placed]
    warnings: list[str] = Field([], description="Likely errors in the filter.")
