"""A filter that does not fit the images stops a deletion, and adds a warning to a search."""

import os
import pty
import re
import subprocess

import pytest

from podoba import Library, errors
from podoba_core.contracts import limits
from tests.support.images import build_noise_image, write_image
from tests.support.processes import PODOBA_COMMAND, build_environment, run_cli, run_cli_json

IMAGES = {
    "a": {"labels": "cat", "metadata": {"in_stock": True, "sku": "A7", "price": 5}},
    "b": {"labels": "dog", "metadata": {"in_stock": False, "sku": "B2", "sizes": [1, "xl"]}},
    "c": {},
}
MISMATCHED_FILTERS = [
    ("metadata.keeep!=true", "no image has the metadata key 'keeep'"),
    ("metadata.keeep=true", "no image has the metadata key 'keeep'"),
    ("metadata.in_stock!=yes", "compared with the text 'yes', but its type is boolean"),
    ("metadata.in_stock!=1", "compared with the number '1', but its type is boolean"),
    ("metadata.in_stock!=None", "compared with the text 'None', but its type is boolean"),
    ("metadata.price!=5|five", "compared with the text 'five', but its type is number"),
    ({"metadata.sku": {"ne": 7}}, "compared with the number 7, but its type is text"),
    ("metadata.sku>7", "compared with the number '7', but its type is text"),
    ({"metadata.sizes": True}, "compared with the boolean true, but its type is number or text"),
    ("metadata.sku!=None", "no image has the metadata.sku 'None'"),
    ("metadata.sku!=null", "no image has the metadata.sku 'null'"),
    ("label!=Cat", "no image has the label 'Cat'"),
    ("label!=cat|dgo", "no image has the label 'dgo'"),
    ("id!=None", "no image has the id 'None'"),
    ("folder!=/no/such", "no image has the folder '/no/such'"),
]


def add_images(collection):
    items = [
        {"image": build_noise_image(seed), "id": image_id, **attributes}
        for seed, (image_id, attributes) in enumerate(IMAGES.items())
    ]
    collection.add_many(items, profile="fast")
    return collection


def list_ids(collection, where=None):
    return sorted(image.id for image in collection.images(where))


@pytest.fixture
def collection(empty_collection):
    return add_images(empty_collection)


def test_remove_with_mismatched_filter_raises_and_deletes_nothing(collection):
    for where, expected_message in MISMATCHED_FILTERS:
        for options in ({}, {"dry_run": True}, {"ids": ["c"]}):
            with pytest.raises(errors.Invalid, match=re.escape(expected_message)):
                collection.remove(where=where, **options)
    assert list_ids(collection) == ["a", "b", "c"]
    assert collection.remove(where="label!=Cat", force=True) == 3


def test_search_with_mismatched_filter_warns(collection):
    for where, expected_message in MISMATCHED_FILTERS:
        (warning,) = collection.search(build_noise_image(0), where=where).warnings
        assert expected_message in warning
    where, expected_warning = MISMATCHED_FILTERS[0]
    session = collection.start_session(id="a", where=where)
    for result in (session, collection.mark(session, "b"), collection.browse(where=where)):
        assert result.warnings == [expected_warning]
    with pytest.warns(errors.FilterWarning, match=expected_warning):
        assert list_ids(collection, where) == ["a", "b", "c"]


def test_dry_run_with_valid_filter_counts_without_warning(collection):
    for where, expected_count in [
        *((f"metadata.in_stock!={text}", 2) for text in ("true", "True", "TRUE", "False")),
        ("metadata.in_stock=FALSE", 1),
        ("metadata.sizes=xl|2", 1),
        ("metadata.sku=Z9", 0),
        ("metadata.price>100", 0),
        ("metadata.price!=6", 3),
        ("label=bird", 0),
        ("label!=cat|dog", 1),
        ("id!=a|deleted", 2),
        ("state!=failed", 3),
    ]:
        assert collection.remove(where=where, dry_run=True) == expected_count, where
        assert collection.search(id="a", where=where).warnings == []
    assert collection.remove(["a", "b", "a", "deleted"], dry_run=True) == 2
    assert collection.remove(where=["width>100000", "label!=bird"]) == 0
    assert list_ids(collection) == ["a", "b", "c"]
    assert collection.remove(where=f"metadata.in_stock!={True}") == 2
    assert list_ids(collection) == ["a"]


def test_remove_from_empty_collection_returns_zero(collection):
    collection.remove(list(IMAGES))
    assert collection.remove(where="metadata.sku=A7") == 0


def test_remove_in_batches_completes_after_last_image_with_key_is_deleted(collection):
    ids = ["a", *map(str, range(limits.MAX_FILTER_VALUES)), "c"]
    assert collection.remove(ids, where="metadata.price!=6") == 2
    assert list_ids(collection) == ["b"]


def test_filter_at_both_limits_selects_expected_images(empty_collection):
    keys = [f"k{index}" for index in range(limits.MAX_FILTER_CONDITIONS)]
    matching = dict.fromkeys(keys, limits.MAX_FILTER_VALUES - 1)
    metadata_by_id = {
        "last-value": matching,
        "first-value": dict.fromkeys(keys, 0),
        "first-key-differs": matching | {keys[0]: limits.MAX_FILTER_VALUES},
        "last-key-differs": matching | {keys[-1]: 0.5},
    }
    items = [
        {"image": build_noise_image(0), "id": image_id, "metadata": metadata}
        for image_id, metadata in metadata_by_id.items()
    ]
    empty_collection.add_many(items, profile="fast")
    where = {f"metadata.{key}": list(range(limits.MAX_FILTER_VALUES)) for key in keys}
    expected_ids = ["first-value", "last-value"]
    assert list_ids(empty_collection, where) == expected_ids
    hits = empty_collection.search(build_noise_image(0), where=where).hits
    assert sorted(hit.id for hit in hits) == expected_ids
    assert empty_collection.remove(where=where) == 2
    assert list_ids(empty_collection) == ["first-key-differs", "last-key-differs"]


def test_cli_with_mismatched_filter_refuses_removal_and_warns_in_listing(library):
    directory = add_images(library).connection.settings.library
    where = ("--where", "metadata.keeep!=true")
    result = run_cli("remove", *where, "--yes", expected_status=1, library=directory)
    assert "'keeep'" in result.stderr
    assert "Warning: no image has" in run_cli("list", *where, library=directory).stderr
    assert list_ids(library) == ["a", "b", "c"]


def run_cli_in_terminal(*arguments, terminal_input, **settings):
    controller, terminal = pty.openpty()
    try:
        os.write(controller, terminal_input)
        return subprocess.run(
            [*PODOBA_COMMAND, *arguments],
            env=build_environment(**settings),
            stdin=terminal,
            capture_output=True,
            text=True,
        )
    finally:
        os.close(controller)
        os.close(terminal)


def test_cli_remove_with_filter_requires_confirmation(library):
    directory = add_images(library).connection.settings.library
    command = ("remove", "--where", "metadata.in_stock!=True")
    assert "needs --yes" in run_cli(*command, expected_status=2, library=directory).stderr
    assert run_cli_json(*command, "--dry-run", library=directory) == [{"matched": 2}]
    for terminal_input, expected_ids in ((b"n\n", ["a", "b", "c"]), (b"y\n", ["a"])):
        result = run_cli_in_terminal(*command, terminal_input=terminal_input, library=directory)
        assert "Remove the 2 images that match?" in result.stderr
        assert list_ids(library) == expected_ids


def test_cli_dry_run_with_overlapping_names_counts_each_image_once(tmp_path):
    paths = [
        write_image(tmp_path / f"photos/sub/{seed}.jpg", build_noise_image(seed))
        for seed in range(3)
    ]
    with Library(tmp_path / "library") as library:
        library.index(paths, profile="fast")
        for names, expected_count in (
            ([paths[0], library.id_of(paths[0]), paths[0], paths[1]], 2),
            ([paths[0], library.id_of(paths[1]), paths[0].parent, tmp_path / "photos"], 3),
        ):
            output = run_cli_json("remove", *names, "--dry-run", library=tmp_path / "library")
            assert output == [{"matched": expected_count}]
        assert run_cli_json("remove", *names, library=tmp_path / "library") == [{"removed": 3}]
