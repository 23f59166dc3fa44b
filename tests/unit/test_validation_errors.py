"""Error messages name the user's field and value, and limits apply before validation."""

import json

import pytest

from podoba_core.contracts import limits
from podoba_core.contracts.api.events import Webhook
from podoba_core.contracts.api.images import ImageChanges, Listing, NewImage
from podoba_core.contracts.api.plans import Plan
from podoba_core.contracts.api.search import Search
from podoba_core.contracts.errors import Invalid

SCALAR_RULE = "a value is text, true or false, or a number below 2^63"


def get_error_message(message_type, data):
    with pytest.raises(Invalid) as raised:
        message_type.parse(data)
    return str(raised.value)


@pytest.mark.parametrize(
    ("message_type", "data", "expected_message"),
    [
        (Search, {"limit": 0}, "limit: must be greater than or equal to 1 (got 0)"),
        (Search, {"filter": "x"}, "filter: unknown field"),
        (Search, {"like": ["a", None]}, "like[1]: must be a valid string (got null)"),
        (Search, {"plan": 5}, "plan: must be a valid string (got 5)"),
        (Search, {"plan": {}}, "plan.stages: is required"),
        (Search, {"box": "1,2,0,4"}, "box: a box's width and height are above 0 (got '1,2,0,4')"),
        (
            Search,
            {"weights": "color=-1"},
            "weights: must be greater than or equal to 0 (got 'color=-1')",
        ),
        (
            Plan,
            '{"stages": [{"op": "fetch", "using": {"gist": 1}}]}',
            "stages[0].op: must be 'retrieve' or 'rerank' (got 'fetch')",
        ),
        (ImageChanges, {"changes": ["a"]}, "changes[0]: must be an object (got 'a')"),
        (NewImage, {"metadata": {"a": [1, {}]}}, f"metadata.a[1]: {SCALAR_RULE}"),
        (NewImage, {"metadata": {"": 1}}, "metadata: must have at least 1 character (got '')"),
        (Listing, {"where": {"metadata.a": None}}, f"where: metadata.a: {SCALAR_RULE}; got null"),
        (Listing, {"where": "folder=/a|"}, "where: 'folder=/a|': folder must not be empty"),
        (
            Listing,
            {"where": {"width": {"$gt": 5}}},
            "where: width: unknown operator '$gt'; "
            "choose from 'eq', 'ne', 'gt', 'gte', 'lt', 'lte'",
        ),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_parse_error_names_field_and_value(message_type, data, expected_message):
    assert get_error_message(message_type, data) == expected_message


def test_parse_error_omits_secret():
    assert "hunter2" not in get_error_message(Webhook, {"url": "x", "secret": "hunter2"})


def test_parse_error_truncates_long_value():
    assert len(get_error_message(Search, {"text": "x" * 100_000})) < 200


OVERSIZED_COUNT = 400_000
# Each condition is invalid too, so any other message shows that it was validated first.
OVERSIZED_FILTERS = {
    "conditions": lambda: ["nonsense=1"] * OVERSIZED_COUNT,
    "objects": lambda: [{"nonsense": 1}] * OVERSIZED_COUNT,
    "empty objects": lambda: [{}] * OVERSIZED_COUNT,
    "fields": lambda: dict.fromkeys(map(str, range(OVERSIZED_COUNT)), 1),
    "tests": lambda: {"width": [{"near": 1}] * OVERSIZED_COUNT},
    "empty tests": lambda: {"width": [{}] * OVERSIZED_COUNT},
    "operators": lambda: {"width": dict.fromkeys(map(str, range(OVERSIZED_COUNT)), 1)},
    "json text": lambda: json.dumps({"width": [{"a": 1}] * OVERSIZED_COUNT}, separators=",:"),
}


@pytest.mark.parametrize("filter_form", OVERSIZED_FILTERS)
def test_filter_over_condition_limit_is_rejected_before_validation(filter_form):
    message = get_error_message(Listing, {"where": OVERSIZED_FILTERS[filter_form]()})
    assert message.startswith("where: a filter has at most 64 conditions")


def test_filter_over_value_limit_is_rejected_before_validation():
    message = get_error_message(Listing, {"where": {"id": [None] * (limits.MAX_FILTER_VALUES + 1)}})
    assert message.startswith("where: id: a list has at least 1 item and at most 1,000")


def test_filter_at_both_limits_is_accepted_as_json_text():
    values = list(range(limits.MAX_FILTER_VALUES))
    where = {
        f"metadata.k{index}": [{"eq": values}] for index in range(limits.MAX_FILTER_CONDITIONS)
    }
    assert Listing.parse({"where": json.dumps(where)}).where == where
