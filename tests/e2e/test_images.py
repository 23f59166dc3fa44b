"""Uploads, metadata, deletion and collections."""

import io

import pytest
from PIL import Image

from podoba import errors
from tests.support.images import (
    build_noise_image,
    compute_mean_absolute_error,
    encode_image,
    load_photo,
)

# Text that needs escaping in a URL, in HTML, in a path or in a spreadsheet.
SPECIAL_TEXTS = [
    "shop/7 a?b#c%20",
    "žluťoučký",
    "<script>alert(1)</script>",
    "../up",
    "a/./b",
    "=1+1",
]


def test_special_characters_in_id_and_attributes_round_trip(empty_collection):
    items = [
        {
            "image": build_noise_image(seed),
            "id": text,
            "source": text,
            "labels": [text],
            "metadata": {text: text},
        }
        for seed, text in enumerate(SPECIAL_TEXTS)
    ]
    assert empty_collection.add_many(items, profile="fast").ids == SPECIAL_TEXTS
    for seed, text in enumerate(SPECIAL_TEXTS):
        image = empty_collection.get(text)
        assert (image.id, image.source) == (text, text)
        assert (image.labels, image.metadata) == ([text], {text: text})
        thumbnail = Image.open(io.BytesIO(empty_collection.thumbnail(text)))
        assert compute_mean_absolute_error(thumbnail, build_noise_image(seed)) < 12
        matches = empty_collection.images({f"metadata.{text}": text})
        assert [match.id for match in matches] == [text]


def test_add_many_with_broken_files_reports_them_and_adds_the_rest(empty_collection):
    contents = {
        "a": encode_image(build_noise_image(0)),
        "truncated": encode_image(load_photo())[:2000],
        "empty": b"",
        "d": encode_image(build_noise_image(3)),
    }
    items = [{"image": content, "id": image_id} for image_id, content in contents.items()]
    job = empty_collection.add_many(items, profile="fast")
    assert job.added == 2
    errors_by_id = {failure.id: failure.error for failure in job.failed}
    assert "cut short" in errors_by_id.pop("truncated")
    assert errors_by_id == {"empty": "the file is empty"}
    assert empty_collection.search(contents["d"]).hits[0].id == "d"
    status = empty_collection.status()
    assert (status.images, status.failed) == (2, 2)


def test_add_with_existing_id_replaces_image_and_keeps_metadata(empty_collection):
    empty_collection.add(load_photo(), id="x", metadata={"sku": 1}, profile="fast")
    assert empty_collection.add_many([{"image": load_photo(), "id": "x"}]).unchanged == 1
    assert empty_collection.add(load_photo("rocket"), id="x").metadata == {"sku": 1}
    (hit,) = empty_collection.search(load_photo("rocket")).hits
    assert (hit.id, hit.score) == ("x", pytest.approx(1, abs=1e-3))


def test_add_with_broken_replacement_keeps_stored_image(empty_collection):
    original = empty_collection.add(load_photo(), id="x", profile="fast")
    with pytest.raises(errors.Invalid, match="cut short"):
        empty_collection.add(encode_image(load_photo())[:2000], id="x")
    assert empty_collection.get("x") == original


def test_filter_on_boolean_metadata_does_not_match_number(empty_collection):
    empty_collection.add(build_noise_image(0), metadata={"old": True}, profile="fast")
    (image,) = empty_collection.images({"metadata.old": True})
    assert image.metadata["old"] is True
    with pytest.warns(errors.FilterWarning, match="its type is boolean"):
        assert list(empty_collection.images({"metadata.old": 1})) == []


def test_update_changes_metadata_and_labels_without_extraction(empty_collection):
    metadata = {"sku": "a", "price": 5, "old": True}
    empty_collection.add(load_photo(), id="x", metadata=metadata, profile="fast")
    image = empty_collection.update("x", metadata={"price": 7.5, "old": None}, labels=["cat"])
    assert image.state == "ready"
    assert (image.metadata, image.labels) == ({"sku": "a", "price": 7.5}, ["cat"])
    hits = empty_collection.search(load_photo(), where=["metadata.price>7", "label=cat"]).hits
    assert len(hits) == 1
    assert empty_collection.search(load_photo(), where="metadata.old=true").hits == []


def test_update_of_unknown_id_raises_not_found(empty_collection):
    empty_collection.index(profile="fast")
    with pytest.raises(errors.NotFound):
        empty_collection.update("unknown", labels=[])


def test_remove_by_ids_or_filter_deletes_only_matching_images(empty_collection):
    items = [{"image": build_noise_image(n), "id": str(n), "metadata": {"n": n}} for n in range(6)]
    empty_collection.add_many(items, profile="fast")
    assert empty_collection.remove(["0", "unknown"]) == 1
    assert empty_collection.remove([]) == 0
    assert empty_collection.remove(where="metadata.n>=4") == 2
    with pytest.raises(errors.Invalid, match="ids or a filter"):
        empty_collection.remove(where={})
    assert {hit.id for hit in empty_collection.search(build_noise_image(0)).hits} == {"1", "2", "3"}
    with pytest.raises(errors.NotFound):
        empty_collection.thumbnail("0")


def test_replace_remove_and_drop_delete_unused_blobs(library):
    def count_blobs():
        blob_directory = library.connection.settings.library / "blobs"
        return sum(path.is_file() for path in blob_directory.rglob("*"))

    for photo_name in ("rocket", "coffee", "coffee"):
        library.add(load_photo(photo_name), id="x", profile="fast")
        assert count_blobs() == 2
    library.remove("x")
    assert count_blobs() == 0
    library.add(load_photo())
    library.drop()
    assert count_blobs() == 0


def test_drop_leaves_other_collection_with_same_id_intact(empty_collection):
    other_collection = empty_collection.collection(empty_collection.name + "-other")
    empty_collection.add(load_photo(), id="x", profile="fast")
    other_collection.add(load_photo("rocket"), id="x", profile="fast")
    collection_names = {status.name for status in empty_collection.collections()}
    assert {empty_collection.name, other_collection.name} <= collection_names
    other_collection.drop()
    assert empty_collection.search(load_photo()).hits[0].score == pytest.approx(1, abs=1e-3)
    with pytest.raises(errors.NotFound, match="no collection"):
        other_collection.search(load_photo())


def test_collection_with_invalid_name_raises(library):
    with pytest.raises(errors.Invalid, match="a name is"):
        library.collection("../up")
