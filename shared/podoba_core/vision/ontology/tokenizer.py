"""Normalization and tokenization of the formulas in concept definitions and concept queries."""

import re
import unicodedata

from podoba_core.vision.formula import Formula, Grammar

# Each accepted spelling of an operator, and its canonical form.
_OPERATORS = {
    **dict.fromkeys(["and", "but", "with", ",", "&", "&&", "+"], "and"),
    **dict.fromkeys(["or", "|", "||", "/"], "or"),
    **dict.fromkeys(["not", "no", "without", "!"], "not"),
}
_STOP_WORDS = ("a", "an", "the", "at", "in", "on")
RELATION_WORDS = (
    "above",
    "over",
    "below",
    "under",
    "inside",
    "around",
    "touching",
    "behind",
    "next",
)
# Not allowed as concept names. This includes the keywords of arrangement queries.
RESERVED_WORDS = {*_OPERATORS, *_STOP_WORDS, *RELATION_WORDS, "front", "of", "to", "is"}
_QUOTES = "'\"`\u00ab\u00bb\u2018\u2019\u201a\u201c\u201d\u201e"
_INVISIBLE_CHARACTERS = "\ufeff\u200b\u200c\u200d\u00ad\u200e\u200f"
_DASHES = "\u2010\u2013\u2014\u2212"
_NORMALIZATION_TABLE = str.maketrans(
    dict.fromkeys(_QUOTES + _INVISIBLE_CHARACTERS, "")
    | dict.fromkeys(_DASHES, "-")
    | {"[": "(", "]": ")", "\u3001": ","}
)
# Anything but whitespace and ASCII punctuation other than "_". `\w` would exclude the combining
# marks that many scripts use for vowels.
_WORD_CHARACTER = r"[^\s!-/:-@\[-^`{-~]"
NAME_PATTERN = re.compile(rf"{_WORD_CHARACTER}+(?:-{_WORD_CHARACTER}+)*")
_TOKEN_PATTERN = re.compile(rf"{NAME_PATTERN.pattern}|&&|\|\||\S")


def normalize_text(text: str) -> str:
    """Return `text` in lowercase NFKC form, without quotes, and with ASCII dashes and brackets."""
    return unicodedata.normalize("NFKC", text).lower().translate(_NORMALIZATION_TABLE)


def tokenize_formula(text: str) -> list[str]:
    """Split normalized `text` into tokens, with canonical operators and without stop words."""
    tokens: list[str] = []
    for raw_token in _TOKEN_PATTERN.findall(text.rstrip(" \t.,;")):
        token = _OPERATORS.get(raw_token, raw_token)
        if token in ("and", "or") and len(tokens) > 1 and tokens[-1] == "and":
            tokens[-1] = token  # The operator replaces a preceding comma: "blue, and large".
        elif token not in _STOP_WORDS:
            tokens.append(token)
    return tokens


def _is_word(token: str) -> bool:
    return token not in _OPERATORS and bool(NAME_PATTERN.fullmatch(token))


def parse_formula(text: str, subject: str, example: str) -> Formula:
    """Parse a formula of words. `subject` and `example` appear in errors; see `Grammar`."""
    grammar = Grammar(subject, "a word", example, _is_word, allows_phrases=True)
    return grammar.parse(tokenize_formula(normalize_text(text)))
