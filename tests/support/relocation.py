"""Helpers for the tests that relocate an indexed directory to its copy."""

import os
import shutil

FILE_NAMES = ["a.jpg", "b.jpg", "sub/c.jpg", "sub/d.jpg"]


def copy_tree(old_directory, new_directory):
    """Copy a directory as `cp -r` does, with new modification times."""
    shutil.copytree(old_directory, new_directory, copy_function=shutil.copy, symlinks=True)


def get_counts(job):
    """Return the job's nonzero counts by name."""
    counts = job.model_dump(
        include={"added", "unchanged", "moved", "merged", "removed", "unavailable"}
    )
    return {name: value for name, value in (counts | {"failed": len(job.failed)}).items() if value}


def index_paths(collection, *paths, **options):
    """Index `paths` with the fast profile, and return the job's nonzero counts."""
    return get_counts(collection.index(paths, profile="fast", **options))


def get_ids(collection, directory):
    """Return every record's id, in any state, by its path from `directory`."""
    images = [*collection.images(), *collection.images("state=missing")]
    ids = {os.path.relpath(image.source, directory): image.id for image in images}
    assert len(ids) == len(images)
    return ids
