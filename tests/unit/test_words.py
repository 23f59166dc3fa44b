"""Matching of query words to the words of file names and captions."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from podoba.annotation.example_selection import sample_example_ids
from podoba_core.media import words


def compute_match_score(query, text):
    """Return the similarity of the query word that matches `text` least."""
    text_words = words.extract_words([text])
    return min(
        words.compute_max_similarity(word, text_words) for word in words.extract_query_words(query)
    )


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("beach", "IMG_2041-Beach"),
        ("2041", "IMG2041"),
        ("golden gate", "goldenGate"),
        ("a photo of the dog", "dogs"),
        ("kocka", unicodedata.normalize("NFD", "Kočka")),
        ("kočka", "dvě kočky"),
        ("кошка", "Кошки"),
        ("елка", "ёлка"),
        ("strasse", "Straße"),
        ("the", "The Who"),
    ],
)
def test_query_matches_despite_case_accents_and_inflection(query, text):
    assert compute_match_score(query, text) >= words.STEM_MATCH_SIMILARITY


@pytest.mark.parametrize(
    ("query", "text"), [("cat", "cathedral"), ("plan", "plane"), ("12", "123")]
)
def test_query_does_not_match_longer_word_with_same_prefix(query, text):
    assert compute_match_score(query, text) < words.STEM_MATCH_SIMILARITY


@given(st.text(max_size=60))
def test_any_text_matches_itself_by_index_terms(text):
    index_terms = {term for word in words.extract_words([text]) for term in word.index_terms}
    for word in words.extract_query_words(text):
        assert word.index_terms & index_terms
        assert words.compute_max_similarity(word, words.extract_words([text])) == 1


def test_sample_example_ids_keeps_rare_labels_and_corrections():
    labels = {f"c{n}": ["common"] for n in range(100)} | {"r1": ["rare"], "r2": ["rare"]}
    assert sample_example_ids(labels, {"c99"}, 5) == ["c0", "c1", "c99", "r1", "r2"]
