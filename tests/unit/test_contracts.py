"""Validation of filters, image attributes, plans and settings."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from podoba.gateway.search import planner
from podoba.gateway.search.presets import PRESET_PLANS
from podoba_core.contracts.api.images import Listing, NewImage, Selection
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.filters import build_clauses
from podoba_core.runtime.settings import Settings

RETRIEVE_STAGE = {"op": "retrieve", "using": {"gist": 1}, "keep": 50}


def parse_clauses(where):
    return build_clauses(Listing.parse({"where": where}).where)


@pytest.mark.parametrize(
    ("text_filter", "equivalent_filter"),
    [
        ("width>=800", {"width": {"gte": 800}}),
        (" label = cat ", {"labels": "cat"}),
        ("label=cat|dog", {"label": ["cat", "dog"]}),
        ("label='cat|dog'", {"label": "cat|dog"}),
        ("size<2.5MB", {"bytes": {"lt": 2_500_000}}),
        ("format=JPG", {"format": "jpeg"}),
        ("date=2024-05-31", {"date": date(2024, 5, 31)}),
        ("width=5", {"width": np.int64(5)}),
        ("folder=/a/b", {"folder": Path("/a/b")}),
        ("folder=/a/b/", {"folder": "/a/b"}),
        ("label=kočka", {"label": "koc\u030cka"}),
        ('{"label": {"ne": "cat"}}', "label!=cat"),
        ("date>2023", {"date": {"gte": "2024-01-01"}}),
        ("date<=2024-02", {"date": {"lt": "2024-03-01T00:00"}}),
    ],
)
def test_text_filter_builds_same_clauses_as_equivalent_filter(text_filter, equivalent_filter):
    assert parse_clauses(text_filter) == parse_clauses(equivalent_filter)


@pytest.mark.parametrize(
    ("where", "expected_message"),
    [
        ("colour=red", "unknown field 'colour'"),
        ("width>wide", "needs a number"),
        ("width>1,5", "needs a number"),
        ("date=01/02/2024", "not a date"),
        ("state=faild", "state is one of"),
        ("label>cat", "is text"),
        ("cat", "not a condition"),
        ("label=cat and width>5", "several conditions"),
        ({"label": []}, "at least 1 item"),
        ({"label": {}}, "at least 1 item"),
        ({"width": {"near": 5}}, "'eq', 'ne'"),
        ({'metadata.a"]': 1}, "unknown field"),
        (["width>1"] * 65, "at most 64"),
        ('{"a":' * 200_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_filter_raises_error_with_cause(where, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        parse_clauses(where)


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["eq", "gt", "x"]), inner),
    max_leaves=4,
)


@given(
    st.dictionaries(st.sampled_from(["date", "width", "label", "metadata.a"]), JSON_VALUES)
    | st.text()
)
def test_arbitrary_filter_is_rejected_or_round_trips_through_json(where):
    try:
        listing = Listing.parse({"where": where})
    except Invalid:
        return
    assert Listing.parse(listing.model_dump_json()) == listing


@pytest.mark.parametrize("selection", [{}, {"where": {}}, {"where": []}, {"where": "{}"}])
def test_selection_without_ids_or_filter_is_rejected(selection):
    with pytest.raises(Invalid, match="ids or a filter is required"):
        Selection.parse(selection)


@pytest.mark.parametrize(
    "attributes",
    [
        {"id": ""},
        {"id": ".."},
        {"id": "a\nb"},
        {"metadata": {"a": {"nested": 1}}},
        {"metadata": {"a": float("nan")}},
        {"metadata": {"a": 2**70}},
        {"metadata": {"a": "x" * 20_000, "b": "x" * 20_000}},
        {"metadata": {'a"': 1}},
        {"labels": [" "]},
        {"labels": ["cat\0"]},
    ],
    ids=lambda value: str(value)[:30],
)
def test_new_image_with_invalid_attributes_is_rejected(attributes):
    with pytest.raises(Invalid):
        NewImage.parse(attributes)


@pytest.mark.parametrize(
    ("stages", "expected_message"),
    [
        ([], "at least 1"),
        ([RETRIEVE_STAGE | {"op": "rerank"}], "first stage must be a retrieve"),
        (
            [RETRIEVE_STAGE, RETRIEVE_STAGE | {"op": "rerank", "keep": 60}],
            "stage 2 keeps 60, more than the 50",
        ),
        (
            [RETRIEVE_STAGE, RETRIEVE_STAGE | {"op": "rerank"}, RETRIEVE_STAGE],
            "retrieves after a rerank",
        ),
        ([RETRIEVE_STAGE | {"using": {"gist": 0}}], "greater than 0"),
        ([RETRIEVE_STAGE | {"using": {"gits": 1}}], "unknown descriptor 'gits'"),
        ([RETRIEVE_STAGE | {"using": {"manifold": 1}}], "only re-ranks"),
        ([RETRIEVE_STAGE | {"kep": 1}], "kep"),
        ([RETRIEVE_STAGE] * 9, "at most 8"),
    ],
)
def test_invalid_plan_raises_error_with_cause(stages, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        planner.validate_plan(Plan.parse({"stages": stages}))


@pytest.mark.parametrize("preset_name", ["standard", "fast"])
def test_default_plan_has_retrieve_and_rerank_stages(preset_name):
    planner.validate_plan(PRESET_PLANS[preset_name])
    assert [stage.op for stage in PRESET_PLANS[preset_name].stages] == ["retrieve", "rerank"]


def test_settings_error_names_variable_and_omits_secret(monkeypatch):
    monkeypatch.setenv("PODOBA_API_KEYS", "tooshort")
    with pytest.raises(Invalid, match="PODOBA_API_KEYS") as raised:
        Settings.load()
    assert "tooshort" not in str(raised.value)


def test_metadata_error_omits_validator_internals():
    with pytest.raises(Invalid) as raised:
        NewImage.parse({"metadata": {"a": {}}})
    assert str(raised.value) == "metadata.a: a value is text, true or false, or a number below 2^63"
