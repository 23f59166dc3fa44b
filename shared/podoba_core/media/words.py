"""Tokenization and stemming of file names, captions and text queries."""

import os
import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

import Stemmer

MAX_WORDS_PER_TEXT = 512
# The metadata keys that hold an image's alt text, or the text of its web page.
TEXT_METADATA_KEYS = ("alt", "caption", "description", "text", "title")
STEM_MATCH_SIMILARITY = 0.9
# For a word that may be English, since the Czech stemmer also reduces "plane" to "plan".
AMBIGUOUS_STEM_MATCH_SIMILARITY = 0.5

_WORD_PATTERN = re.compile(r"[^\W\d_]{1,64}|\d{1,64}")
_CAMEL_CASE_BOUNDARY_PATTERN = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_STOP_WORD_PATTERN = re.compile(
    "a|an|the|of|in|on|at|with|and|or|to|by|for|from|photo|picture|image"
    "|na|v|ve|s|se|z|ze|u|o|do|fotka|fotografie|obrazek"
    "|и|в|во|на|с|со|из|у|о|к|по|фото|фотография"  # noqa: RUF001
)


class Word(NamedTuple):
    """The forms by which a word is matched, all case-folded and without accents.

    Attributes
    ----------
    normalized : str
        The whole word.
    stem : str
        The English stem, or the Russian one for a Cyrillic word.
    czech_stem : str
        The Czech stem, or the Russian one for a Cyrillic word.
    has_accents : bool
        Whether the word had accents before normalization.
    """

    normalized: str
    stem: str
    czech_stem: str
    has_accents: bool

    @property
    def index_terms(self) -> set[str]:
        """The terms under which the word is indexed and looked up."""
        return {self.normalized, self.stem, self.czech_stem}

    def compute_similarity(self, other: Word) -> float:
        """Return 1 for the same word, a lower value for the same stem, or else 0."""
        if self.normalized == other.normalized:
            return 1
        if self.stem == other.stem:
            return STEM_MATCH_SIMILARITY
        if self.czech_stem == other.czech_stem:
            return (
                STEM_MATCH_SIMILARITY
                if self.has_accents or other.has_accents
                else AMBIGUOUS_STEM_MATCH_SIMILARITY
            )
        return 0


def _strip_accents(word: str) -> str:
    characters = unicodedata.normalize("NFD", word)
    return "".join(character for character in characters if not unicodedata.combining(character))


@lru_cache(maxsize=2**16)
def _analyze_word(word: str) -> Word:
    normalized = _strip_accents(word)
    is_cyrillic = "CYRILLIC" in unicodedata.name(word[0], "")
    # A stemmer is cheap to create, and is not thread-safe.
    stem, czech_stem = (
        _strip_accents(Stemmer.Stemmer("russian" if is_cyrillic else language).stemWord(word))
        for language in ("english", "czech")
    )
    return Word(normalized, stem, czech_stem, normalized != word)


def extract_words(texts: Iterable[str]) -> set[Word]:
    """Return the first `MAX_WORDS_PER_TEXT` words of `texts`, splitting camel case and numbers."""
    text = _CAMEL_CASE_BOUNDARY_PATTERN.sub(
        " ", unicodedata.normalize("NFKC", " ".join(texts))
    ).casefold()
    return {
        _analyze_word(match[0])
        for match in islice(_WORD_PATTERN.finditer(text), MAX_WORDS_PER_TEXT)
    }


def extract_query_words(text: str) -> list[Word]:
    """Return the words of a query without its stop words, unless it has only stop words."""
    words = sorted(extract_words([text]))
    return [word for word in words if not _STOP_WORD_PATTERN.fullmatch(word.normalized)] or words


def compute_max_similarity(word: Word, words: Iterable[Word]) -> float:
    """Return the highest similarity of `word` to one of `words`, or 0 if there are none."""
    return max(map(word.compute_similarity, words), default=0)


def extract_image_words(
    source: str, caption: str | None, keywords: Iterable[str], metadata: Mapping[str, Any]
) -> set[Word]:
    """Return the words of an image's file name, embedded text and descriptive metadata."""
    values = (metadata.get(key) for key in TEXT_METADATA_KEYS)
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return (
        extract_words([os.path.splitext(os.path.basename(source))[0]])
        | extract_words([*keywords, caption or ""])
        | extract_words(item for item in items if isinstance(item, str))
    )
