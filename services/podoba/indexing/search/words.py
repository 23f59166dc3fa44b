"""Search by the words in images' names, captions, keywords and metadata."""

import math

import sqlalchemy as sa

from podoba.indexing.catalog.collections import count_ready_images, get_collection
from podoba.indexing.catalog.filters import select_matching_keys
from podoba.indexing.catalog.images import READY_CLAUSE, load_page
from podoba.indexing.catalog.terms import list_words
from podoba_core.contracts.documents.records import Record
from podoba_core.contracts.filters import Clause, match_any
from podoba_core.contracts.rpc import indexing
from podoba_core.media import words

MAX_QUERY_WORDS = 32


def match_words(
    connection: sa.Connection, request: indexing.MatchWordsRequest
) -> indexing.WordMatches:
    """Return the coverage of each image that has a word of the query.

    Coverage is the fraction of the query's words that an image has; rare words weigh more.
    """
    collection_key = get_collection(connection, request.collection).key
    records: dict[str, Record] = {}

    def count_images_with(clause: Clause) -> int:
        keys = select_matching_keys(connection, collection_key, clause).distinct().subquery()
        return connection.execute(sa.select(sa.func.count()).select_from(keys)).scalar_one()

    def add_records(clauses: list[Clause], limit: int) -> None:
        for row in load_page(connection, collection_key, clauses, limit)[0]:
            records[row.record.id] = row.record

    query_words = words.extract_query_words(request.text)[:MAX_QUERY_WORDS]
    has_word = {word: match_any("words", word.index_terms) for word in query_words}
    counts = {word: count_images_with(clause) for word, clause in has_word.items()}
    present_words = sorted((word for word in query_words if counts[word]), key=counts.__getitem__)
    if not present_words:
        return indexing.WordMatches(coverage={})
    # Those with all the words come first, since the pages for single words may be cut short.
    searches = [[has_word[word]] for word in present_words]
    if len(present_words) > 1:
        searches.insert(0, [has_word[word] for word in present_words])
    for word_clauses in searches:
        if len(records) < request.limit:
            add_records([*word_clauses, READY_CLAUSE, *request.clauses], 2 * request.limit)
    if other_ids := set(request.ids) - records.keys():
        has_any_word = match_any(
            "words", {term for word in present_words for term in word.index_terms}
        )
        add_records([match_any("id", other_ids), has_any_word], len(other_ids))

    image_count = count_ready_images(connection, collection_key)
    weights = {word: math.log(2 + image_count / max(1, count)) for word, count in counts.items()}
    coverage = {}
    for image_id, record in records.items():
        image_words = list_words(record)
        if matched := sum(
            weights[word] * words.compute_max_similarity(word, image_words)
            for word in present_words
        ):
            coverage[image_id] = round(matched / sum(weights.values()), 5)
    return indexing.WordMatches(coverage=coverage)
