"""A filter selects the same images in a listing, a count and a search, with or without indexes."""

import random
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pytest

from podoba.indexing.catalog import filters
from podoba_core.contracts.rpc import filter_validation, indexing, tasks
from podoba_core.vision.color.bic import BIC
from tests.support.indexing_driver import COLLECTION_NAME, build_item, parse_filter
from tests.support.processes import wait_until

LONG_TEXT = "x" * 5000
IMAGES = {
    "a": {"labels": ["x", "y"], "metadata": {"v": 7, "a b.c": True}, "source": "/p/q/a.jpg"},
    "b": {"labels": ["y"], "metadata": {"v": "7", "long": LONG_TEXT}, "source": "/p/qr/b.jpg"},
    "č/d": {"metadata": {"v": 7.5, "long": f"{LONG_TEXT}y", "a b.c": 1}, "source": "nul\0.jpg"},
    "e": {"metadata": {"v": [1, 2**60 + 1], "nul\0": "a\0b"}},
}
EVERY_THIRD_DAY = [f"{datetime(2020, 1, 1) + timedelta(3 * n):%Y-%m-%d}" for n in range(1000)]
CASES = [
    (None, {"a", "b", "č/d", "e"}),
    ("label=y", {"a", "b"}),
    (["label=y", "label!=x"], {"b"}),
    ("label!=y", {"č/d", "e"}),
    ("any_label=x", {"a"}),
    ("id=č/d|nobody", {"č/d"}),
    ("id!=a", {"b", "č/d", "e"}),
    ({"id": "a\0"}, set()),
    ("folder=/p/q", {"a"}),
    ("folder=/p/", {"a", "b"}),
    ({"source": "nul\0.jpg"}, {"č/d"}),
    ("state=ready", {"a", "b", "č/d", "e"}),
    ("state=failed", set()),
    ("width=100|300|300.5", {"a", "č/d"}),
    (["width>100", "width<=300"], {"b", "č/d"}),
    ("width!=100", {"b", "č/d", "e"}),
    ("height>0", set()),
    ("height!=1", {"a", "b", "č/d", "e"}),
    ("bytes<1e30", set()),
    ("date=2020-01-02", {"b"}),
    ({"date": EVERY_THIRD_DAY}, {"a", "e"}),
    ({"date": {"ne": EVERY_THIRD_DAY}}, {"b", "č/d"}),
    ("metadata.v=7", {"a", "b"}),
    ({"metadata.v": 7}, {"a"}),
    ({"metadata.v": 7.0}, {"a"}),
    ("metadata.v=7.5|1", {"č/d", "e"}),
    ("metadata.v>7", {"č/d", "e"}),
    ("metadata.v!=7", {"č/d", "e"}),
    ({"metadata.v": 2**60 + 1}, {"e"}),
    ({"metadata.v": 2**60}, set()),
    ("metadata.a b.c=true", {"a"}),
    ("metadata.a b.c=1", {"č/d"}),
    ({"metadata.long": LONG_TEXT}, {"b"}),
    ({"metadata.nul\0": "a\0b"}, {"e"}),
    ({"metadata.nul\0": "a b"}, set()),
]


def add_images(driver, images):
    """Add `images`. The nth is 100 * n pixels wide, and dated January n, 2020."""
    driver.ingest_items(*(build_item(image_id, **fields) for image_id, fields in images.items()))
    batch, numbers = driver.claim_batch(), {image_id: n for n, image_id in enumerate(images)}
    results = [
        tasks.ExtractionResult(
            generation=record.generation,
            signatures={BIC.key: BIC.pack(np.ones(BIC.size))},
            properties={
                "width": 100 * (numbers[record.id] + 1),
                "date": datetime(2020, 1, 1) + timedelta(numbers[record.id]),
            },
        )
        for record in batch.records
    ]
    driver.call(
        tasks.COMMIT_EXTRACTION, kind="extraction", lease_owner=batch.lease_owner, results=results
    )


def assert_filter_selects(driver, where, expected):
    count = driver.call(filter_validation.COUNT_IMAGES, clauses=parse_filter(where)).count
    actual = set(driver.get_records(where)), set(driver.search_levels(where)), count
    assert actual == (expected, expected, len(expected)), where


@pytest.fixture(params=["selective", "unselective"])
def query_plan(request, driver, store, monkeypatch):
    """With "unselective", plan as for a large collection: table scans and payload filters."""
    if request.param == "unselective":
        monkeypatch.setattr(filters, "ASSUMED_IMAGE_COUNT", 0)

        class EveryField:
            def __contains__(self, _):
                return True

        @cache
        def create_payload_indexes(index_name):
            collection = driver.storage.get_collection(COLLECTION_NAME)
            fields = set(driver.storage.index.list_payload_fields(collection))
            wait_until(lambda: not store.optimize_if_due(index_name, [], lambda: fields))
            return fields

        # A server in strict mode rejects a filter on a field that has no payload index.
        is_server = request.node.callspec.params["store"] == "server"
        get_fields = create_payload_indexes if is_server else lambda _: EveryField()
        monkeypatch.setattr(store, "get_indexed_fields", get_fields)


def test_filters_select_expected_images(driver, query_plan):
    add_images(driver, IMAGES)
    for where, expected in CASES:
        assert_filter_selects(driver, where, expected)


def test_random_filters_agree_with_direct_evaluation(driver, query_plan):
    rng = random.Random(1)
    values = {
        str(number): {key: rng.sample(range(6), rng.randrange(3)) for key in "pq"}
        for number in range(30)
    }
    add_images(driver, {image_id: {"metadata": metadata} for image_id, metadata in values.items()})
    predicates = {
        "eq": lambda stored, operand: operand in stored,
        "ne": lambda stored, operand: operand not in stored,
        "gt": lambda stored, operand: any(value > operand for value in stored),
        "lte": lambda stored, operand: any(value <= operand for value in stored),
    }
    for _ in range(40):
        comparisons = [
            (rng.choice("pq"), rng.choice([*predicates]), rng.randrange(6))
            for _ in range(rng.randint(1, 3))
        ]
        expected = {
            image_id
            for image_id, metadata in values.items()
            if all(
                predicates[operator](metadata[key], operand)
                for key, operator, operand in comparisons
            )
        }
        where = [{f"metadata.{key}": {operator: operand}} for key, operator, operand in comparisons]
        assert_filter_selects(driver, where, expected)


def test_find_records_in_pages_returns_each_image_once(driver):
    add_images(driver, IMAGES)
    first = driver.call(indexing.FIND_RECORDS, limit=3)
    second = driver.call(indexing.FIND_RECORDS, limit=3, cursor=first.cursor)
    assert sorted(record.id for record in first.records + second.records) == sorted(IMAGES)
    assert second.cursor is None
    assert driver.call(indexing.FIND_RECORDS, cursor="f" * 32).records == []


def test_metadata_types_omit_type_of_deleted_value(driver):
    add_images(driver, IMAGES)
    driver.change_image("b", metadata={"v": None})
    types = driver.call(
        filter_validation.GET_METADATA_TYPES, keys=["v", "a b.c", "long", "no"]
    ).types
    assert types == {"v": ["number"], "a b.c": ["boolean", "number"], "long": ["text"], "no": []}
