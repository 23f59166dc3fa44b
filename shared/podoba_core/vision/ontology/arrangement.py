"""Parsing of arrangement queries, which give a spatial layout as a sentence or as boxes."""

import re
from collections.abc import Mapping
from itertools import groupby
from typing import NamedTuple

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import BASIC_COLOR_NAMES
from podoba_core.vision.formula import Phrase, iter_atoms
from podoba_core.vision.ontology.concepts import Vocabulary
from podoba_core.vision.ontology.synthetic_regions import score_color_names
from podoba_core.vision.ontology.tokenizer import normalize_text
from podoba_core.vision.ontology.words import WORD_CATEGORIES, RegionAttributes
from podoba_core.vision.segment.regions import decode_region_field
from podoba_core.vision.spatial.layout import (
    MAX_SYMBOLS,
    POSITION_TOLERANCE,
    LayoutBatch,
    SpatialRelation,
    compute_topological_relations,
    encode_layout,
    replace_symbols,
)
from podoba_core.vision.spatial.symbols import (
    SYMBOL_SIZE,
    compute_symbol_similarity,
    parse_color_symbol,
)

# The relation that each keyword states, and whether it runs from the second region to the first.
_RELATION_KEYWORDS = {
    "above": (SpatialRelation.ABOVE, False),
    "over": (SpatialRelation.ABOVE, False),
    "below": (SpatialRelation.ABOVE, True),
    "under": (SpatialRelation.ABOVE, True),
    "left of": (SpatialRelation.LEFT_OF, False),
    "right of": (SpatialRelation.LEFT_OF, True),
    "inside": (SpatialRelation.INSIDE, False),
    "around": (SpatialRelation.INSIDE, True),
    "touching": (SpatialRelation.TOUCHING, False),
    "next to": (SpatialRelation.TOUCHING, False),
    "in front of": (SpatialRelation.IN_FRONT_OF, False),
    "behind": (SpatialRelation.IN_FRONT_OF, True),
}
_STOP_WORDS = {"a", "an", "the", "is", "to"}
_TOKEN_PATTERN = re.compile(rf"(?:{'|'.join(_RELATION_KEYWORDS)})(?![^ ,])|,|[^ ,]+")
_SENTENCE_EXAMPLE = "as in 'blue above green'"
_BOXES_EXAMPLE = "as in 'blue:0,0,1,0.4 green:0,0.6,1,0.4'"
# Slightly over 1, to accept thirds that were rounded up.
_MAX_BOX_COORDINATE = 1.011
_MIN_BOX_SIDE_FRACTION = 0.01
_BOX_OUTLINE_POINT_COUNT = 32
# Each distinct term takes one channel of a symbol. The last channel is reserved and set to 1,
# because `compute_symbol_similarity` would otherwise scale the other channels up.
MAX_TERMS = SYMBOL_SIZE - 1

# The words that describe one region: a color, or a concept and attribute words.
type RegionTerm = tuple[str, ...]


class _Geometry(NamedTuple):
    """The arguments of `encode_layout` after the symbols."""

    weights: Array
    boxes: Array
    centroids: Array
    relation_bits: Array


class _Mention(NamedTuple):
    """A region's phrase in a clause, and its relation to an earlier mention in that clause.

    The sentence reads: the mention at `subject_index`, then `keyword`, then `phrase`. `keyword` is
    empty if no relation is stated.
    """

    phrase: str
    keyword: str = ""
    subject_index: int = 0


def parse_arrangement(text: str, custom_concepts: Mapping[str, str] | None = None) -> Array:
    """Parse an arrangement query into a `relations` signature, which every spatial method accepts.

    `text` has one of two forms:

    - A sentence, such as `red left of white above green` or `grass below sky and touching white`,
      or several such clauses separated by commas.
    - Boxes, as `word:x,y,width,height ...`, in fractions of the image size.

    A concept is approximated by its likely colors. See `build_concept_signatures` for exact scores.
    """
    vocabulary = Vocabulary(custom_concepts or {})
    terms, geometry = _parse_terms_and_geometry(text, vocabulary)
    return encode_layout(np.array([_build_symbol(term, vocabulary) for term in terms]), *geometry)


def has_concept_terms(text: str, custom_concepts: Mapping[str, str]) -> bool:
    """Return whether a term is more than a color, and so needs `build_concept_signatures`."""
    terms, _ = _parse_terms_and_geometry(text, Vocabulary(custom_concepts))
    return not _are_all_colors(terms)


def build_concept_signatures(
    text: str,
    custom_concepts: Mapping[str, str],
    relation_signatures: Array,
    region_signatures: Array,
) -> Array:
    """Re-encode a query and n candidates so that their symbols are the query's terms.

    Each channel of a symbol then holds a region's membership in one term, instead of in one color
    name. If every term is a color, the candidates' signatures are unchanged.

    Parameters
    ----------
    relation_signatures, region_signatures
        The candidates' `relations` and `regions` signatures, one row per image.

    Returns
    -------
    Array
        (1 + n, SIGNATURE_SIZE) `relations` signatures: the query, then the candidates.
    """
    vocabulary = Vocabulary(custom_concepts)
    terms, geometry = _parse_terms_and_geometry(text, vocabulary)
    if _are_all_colors(terms):
        return np.vstack([parse_arrangement(text, custom_concepts), relation_signatures])
    is_present = decode_region_field(region_signatures, "weight") > 0
    attributes = RegionAttributes.from_signatures(region_signatures, is_present)
    color_symbols = LayoutBatch.from_signatures(relation_signatures).symbols
    distinct_terms = list(dict.fromkeys(terms))
    symbols = np.zeros_like(color_symbols)
    symbols[..., -1] = 1  # See `MAX_TERMS`.
    for channel, term in enumerate(distinct_terms):
        if (color := _parse_color_term(term)) is None:
            memberships = np.zeros(is_present.shape, np.float32)
            memberships[is_present] = vocabulary.compute_membership(Phrase(term), attributes)
            symbols[..., channel] = memberships[:, :MAX_SYMBOLS]
        else:
            symbols[..., channel] = compute_symbol_similarity(color[None], color_symbols)[0]
    query_symbols = np.eye(SYMBOL_SIZE)[[distinct_terms.index(term) for term in terms]]
    return np.vstack(
        [encode_layout(query_symbols, *geometry), replace_symbols(relation_signatures, symbols)]
    )


def _parse_terms_and_geometry(
    text: str, vocabulary: Vocabulary
) -> tuple[list[RegionTerm], _Geometry]:
    """Parse either form of query into one term per region, and the regions' geometry."""
    text = " ".join(normalize_text(text).split())
    parse = _parse_boxes if ":" in text else _parse_sentence
    terms, geometry = parse(text, vocabulary)
    if len(set(terms)) > MAX_TERMS and not _are_all_colors(terms):
        raise Invalid(
            f"an arrangement with concepts has at most {MAX_TERMS} kinds of region; "
            f"got {len(set(terms))}"
        )
    return terms, geometry


def _parse_color_term(term: RegionTerm) -> Array | None:
    """Return the symbol of a term that is a single color, or None for any other term."""
    return parse_color_symbol(term[0]) if len(term) == 1 else None


def _are_all_colors(terms: list[RegionTerm]) -> bool:
    return all(_parse_color_term(term) is not None for term in terms)


def _build_symbol(term: RegionTerm, vocabulary: Vocabulary) -> Array:
    color = _parse_color_term(term)
    return score_color_names(vocabulary.expand_formula(Phrase(term))) if color is None else color


def _parse_term(phrase: str, vocabulary: Vocabulary) -> RegionTerm:
    """Return the sorted canonical words of `phrase`. Raise `Invalid` unless it is one region's."""
    if parse_color_symbol(phrase) is not None:
        return (phrase,)
    words: list[str] = []
    for word in phrase.split() or [""]:
        try:
            words += [atom for atom, _ in iter_atoms(vocabulary.resolve_formula(word))]
        except Invalid:
            if parse_color_symbol(word) is None:
                raise Invalid(
                    f"{vocabulary.format_unknown_word_error(word)}; name a region by #rrggbb, "
                    f"a concept such as sky, or one of {', '.join(BASIC_COLOR_NAMES)}; "
                    f"relate regions by {', '.join(_RELATION_KEYWORDS)}"
                ) from None
            raise _build_syntax_error(phrase) from None
    # Two words of one category, or two concepts, are two regions with no relation between them.
    if len({WORD_CATEGORIES.get(word) for word in words}) < len(words):
        raise _build_syntax_error(phrase)
    return tuple(sorted(words))


def _build_syntax_error(text: str) -> Invalid:
    return Invalid(
        f"cannot parse the arrangement {text[:80]!r}; put one relation between each two regions, "
        f"{_SENTENCE_EXAMPLE}, or give boxes, {_BOXES_EXAMPLE}"
    )


def _validate_region_count(region_count: int) -> None:
    if region_count > MAX_SYMBOLS:
        raise Invalid(f"the arrangement has too many regions; name at most {MAX_SYMBOLS}")


def _parse_boxes(text: str, vocabulary: Vocabulary) -> tuple[list[RegionTerm], _Geometry]:
    """Parse `word:x,y,width,height ...`. The regions are returned largest first."""
    text = re.sub(r"[,;] ?(?=[^\W\d]|#)", " ", text)  # Separators between entries become spaces.
    text = re.sub(r" ?([:,]) ?", r"\1", text)  # Spaces around the other separators are removed.
    entries = [entry.strip() for entry in re.findall(r"[^:]*:\S*|[^:]+", text)]
    _validate_region_count(len(entries))
    boxes = np.array([_parse_box(entry) for entry in entries])
    terms = [_parse_term(entry.partition(":")[0], vocabulary) for entry in entries]
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1)
    order = np.argsort(-areas, kind="stable")
    boxes = boxes[order]
    centroids = (boxes[:, :2] + boxes[:, 2:]) / 2
    geometry = _Geometry(areas[order], boxes, centroids, _compute_box_relations(boxes))
    return [terms[index] for index in order], geometry


def _compute_box_relations(boxes: Array) -> Array:
    """Compute the (R, R) topological relation bits of (R, 4) boxes."""
    starts, ends = boxes[:, None, :2], boxes[:, None, 2:]
    starts_before_end = (starts <= ends.swapaxes(0, 1) + POSITION_TOLERANCE).all(2)
    touches = starts_before_end & starts_before_end.T & ~np.eye(len(boxes), dtype=bool)
    arc_lengths = np.linspace(0, 4, _BOX_OUTLINE_POINT_COUNT, endpoint=False)
    corner_xs, corner_ys = [0, 1, 1, 0, 0], [0, 0, 1, 1, 0]
    unit_square = np.column_stack(
        [np.interp(arc_lengths, range(5), corners) for corners in (corner_xs, corner_ys)]
    )
    return compute_topological_relations(starts + unit_square * (ends - starts), touches)


def _parse_box(entry: str) -> tuple[float, float, float, float]:
    """Return (left, top, right, bottom) of a `word:x,y,width,height` entry."""
    try:
        x, y, width, height = map(float, entry.partition(":")[2].split(","))
    except ValueError:
        raise Invalid(
            f"cannot parse the box {entry[:40]!r}; write every region as color:x,y,width,height, "
            f"{_BOXES_EXAMPLE}"
        ) from None
    right, bottom = x + width, y + height
    # The condition is negated as a whole so that NaN is rejected.
    if not (x >= 0 and y >= 0 and right < _MAX_BOX_COORDINATE and bottom < _MAX_BOX_COORDINATE):
        raise Invalid(
            f"the box {entry[:40]!r} lies outside the image; give x,y,width,height as fractions "
            f"of its size, so that x + width and y + height are at most 1, {_BOXES_EXAMPLE}"
        )
    if min(width, height) < _MIN_BOX_SIDE_FRACTION:
        raise Invalid(
            f"the box {entry[:40]!r} is empty; "
            f"width and height must be at least {_MIN_BOX_SIDE_FRACTION}"
        )
    return x, y, right, bottom


def _parse_sentence(text: str, vocabulary: Vocabulary) -> tuple[list[RegionTerm], _Geometry]:
    """Parse clauses such as `blue above green`. The regions get equal weights and no positions."""
    terms: list[RegionTerm] = []
    relation_bits = np.zeros((MAX_SYMBOLS, MAX_SYMBOLS), np.uint8)
    for clause in _split_clauses(text, vocabulary):
        clause_regions: list[int] = []
        for phrase, keyword, subject_index in clause:
            # A term from an earlier clause refers to the same region. A term that is repeated
            # within one clause refers to another region.
            term = _parse_term(phrase, vocabulary)
            same_term_regions = (index for index, other in enumerate(terms) if other == term)
            region = next(
                (index for index in same_term_regions if index not in clause_regions), len(terms)
            )
            if region == len(terms):
                terms.append(term)
                _validate_region_count(len(terms))
            if keyword:
                relation, is_reversed = _RELATION_KEYWORDS[keyword]
                pair = clause_regions[subject_index], region
                relation_bits[pair[::-1] if is_reversed else pair] |= 1 << relation
                if _has_cycle(relation_bits):
                    statement = f"{clause[subject_index].phrase} {keyword} {phrase}"
                    raise Invalid(
                        f"{statement!r} contradicts an earlier relation; remove one of them, or "
                        "write a chain for two regions of one color: 'blue above white above blue'"
                    )
            clause_regions.append(region)
    count = len(terms)
    return terms, _Geometry(
        weights=np.full(count, 1 / count),
        boxes=np.zeros((count, 4)),
        centroids=np.zeros((count, 2)),
        relation_bits=relation_bits[:count, :count],
    )


def _classify_token(token: str) -> str:
    """Return a one-character code: "r" for a relation, "&" for "and", ",", or "w" for a word."""
    return "r" if token in _RELATION_KEYWORDS else {",": ",", "and": "&"}.get(token, "w")


def _split_clauses(text: str, vocabulary: Vocabulary) -> list[list[_Mention]]:
    """Split a sentence into clauses, by matching regular expressions on its token codes."""
    raw_tokens = [
        token for token in _TOKEN_PATTERN.findall(text.rstrip(".")) if token not in _STOP_WORDS
    ]
    tokens: list[str] = []
    for code, group in groupby(raw_tokens, _classify_token):
        if code == "w":
            phrase = " ".join(group)
            _parse_term(phrase, vocabulary)  # An unknown word is reported before a syntax error.
            tokens.append(phrase)
        else:
            tokens += group
    codes = "".join(map(_classify_token, tokens))
    if not re.fullmatch(r"w((,?&?r|,&?|&)w)*,?", codes):
        raise _build_syntax_error(text)
    clauses: list[list[_Mention]] = []
    for match in re.finditer("([,&]*)(r?)w", codes):
        separator, relation_code = match.groups()
        phrase = tokens[match.end() - 1]
        if relation_code:
            # In "a above b and left of c" the subject is still a. In "a above b left of c" it is b.
            subject_index = 0 if separator else len(clauses[-1]) - 1
            clauses[-1].append(_Mention(phrase, tokens[match.end() - 2], subject_index))
        elif separator == "&" and not codes.startswith("r", match.end()):
            # "a above b and c" repeats the previous relation.
            clauses[-1].append(clauses[-1][-1]._replace(phrase=phrase))
        else:
            clauses.append([_Mention(phrase)])
    return clauses


def _has_cycle(relation_bits: Array) -> bool:
    """Return whether the horizontal, vertical or depth order contains a cycle."""
    order_masks = (
        1 << SpatialRelation.LEFT_OF,
        1 << SpatialRelation.ABOVE,
        # A region that is inside another is also in front of it.
        1 << SpatialRelation.INSIDE | 1 << SpatialRelation.IN_FRONT_OF,
    )
    # A graph of n nodes has a walk of length n only if it has a cycle.
    return any(
        np.linalg.matrix_power(relation_bits & mask > 0, len(relation_bits)).any()
        for mask in order_masks
    )
