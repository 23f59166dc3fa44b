"""A collection of views of the sample scenes, for the tests of feedback and templates."""

import uuid
from contextlib import contextmanager

from tests.support.images import SCENE_NAMES, build_scene_view

VIEW_COUNT = 6
IMAGE_COUNT = VIEW_COUNT * len(SCENE_NAMES)


def add_scene_views(collection):
    """Add `VIEW_COUNT` views of each scene, with ids such as `coffee0`."""
    items = [
        {
            "image": build_scene_view(scene, index),
            "id": f"{scene}{index}",
            "metadata": {"n": index, "scene": scene},
        }
        for scene in SCENE_NAMES
        for index in range(VIEW_COUNT)
    ]
    collection.add_many(items, profile="fast")


@contextmanager
def create_scene_collection(client):
    """Yield a new collection that has the scene views, and drop it afterwards."""
    collection = client.collection(f"c{uuid.uuid4().hex[:8]}")
    add_scene_views(collection)
    yield collection
    collection.drop()


def get_view_ids(scene):
    return {f"{scene}{index}" for index in range(VIEW_COUNT)}


def get_hit_ids(result):
    return [hit.id for hit in result.hits]


def get_hit_scenes(result):
    return {hit.metadata["scene"] for hit in result.hits}
