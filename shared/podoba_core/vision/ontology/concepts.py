"""Parsing, validation and evaluation of concepts.

A concept is a named class of region, such as "sky". Its definition is a formula over attribute
words (see `words`) and other concepts.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path

from podoba_core.contracts.errors import Invalid
from podoba_core.contracts.limits import MAX_CONCEPT_FILE_CHARACTERS
from podoba_core.vision.arrays import Array
from podoba_core.vision.formula import (
    Formula,
    Not,
    Phrase,
    evaluate_formula,
    exceeds_atom_count,
    iter_atoms,
)
from podoba_core.vision.ontology.tokenizer import (
    NAME_PATTERN,
    RELATION_WORDS,
    RESERVED_WORDS,
    normalize_text,
    parse_formula,
    tokenize_formula,
)
from podoba_core.vision.ontology.words import (
    MEMBERSHIP_THRESHOLD,
    SYNONYMS,
    WORD_CATEGORIES,
    RegionAttributes,
)
from podoba_core.vision.segment.regions import Regions

MAX_CONCEPTS = 200
MAX_FORMULA_CHARACTERS = 1000
MAX_NAME_CHARACTERS = 40
# Counted after the concepts in a definition are replaced by their own definitions.
MAX_EXPANDED_WORDS = 200
MAX_DEFINITION_DEPTH = 8

_IES_PLURAL_PATTERN = re.compile("ies$")
_EXAMPLE_DEFINITION = "sky = top and (blue or white) and uniform"


class _DefinitionError(Invalid):
    """An error in the definition of one concept."""

    def __init__(self, concept_name: str, reason: str) -> None:
        super().__init__(f"the concept {concept_name[:MAX_NAME_CHARACTERS]!r}: {reason}")
        self.concept_name = concept_name
        self.reason = reason


@contextmanager
def _attribute_errors_to(concept_name: str) -> Iterator[None]:
    """Re-raise `Invalid` as a `_DefinitionError`, unless it already names a concept."""
    try:
        yield
    except _DefinitionError:
        raise
    except Invalid as error:
        raise _DefinitionError(concept_name, str(error)) from None


def _validate_concept_name(name: str) -> None:
    if len(name) > MAX_NAME_CHARACTERS:
        raise Invalid(
            f"a concept name has at most {MAX_NAME_CHARACTERS} characters; got {len(name):,}"
        )
    if not (NAME_PATTERN.fullmatch(name) and name[0].isalpha() and name.isprintable()):
        raise Invalid(
            f"{name!r} is not a valid concept name; "
            "begin with a letter, and join words by '-', as in 'blue-sky'"
        )
    if name != normalize_text(name):
        raise Invalid(f"the name is not normalized; write it as {normalize_text(name)!r}")
    if name in RESERVED_WORDS or name in WORD_CATEGORIES or name in SYNONYMS:
        raise Invalid(f"{name!r} is a built-in word; choose another name")


def _validate_concept_count(custom_concepts: Mapping[str, str]) -> None:
    if len(custom_concepts) > MAX_CONCEPTS:
        raise Invalid(
            f"a collection has at most {MAX_CONCEPTS} custom concepts; got {len(custom_concepts)}"
        )


def validate_formula_length(text: str) -> str:
    """Return `text`, or raise `Invalid` if it is longer than `MAX_FORMULA_CHARACTERS`."""
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise Invalid(
            f"a formula has at most {MAX_FORMULA_CHARACTERS:,} characters; got {len(text):,}"
        )
    return text


@lru_cache(2 * MAX_CONCEPTS)
def _parse_definition(text: str) -> Formula:
    return parse_formula(validate_formula_length(text), "the definition", _EXAMPLE_DEFINITION)


class Vocabulary:
    """The words that a formula may use: attribute words, built-in concepts and custom concepts.

    `custom_concepts` maps names to definitions, and overrides built-in concepts of the same name.
    """

    def __init__(self, custom_concepts: Mapping[str, str]) -> None:
        self.definitions = load_builtin_concepts() | dict(custom_concepts)
        self._expansion_cache: dict[str, tuple[Formula, int]] = {}

    def resolve_word(self, word: str) -> str | None:
        """Return the canonical form of `word`, which may be a synonym or a plural, or None."""
        forms = (
            word,
            word.removesuffix("s"),
            word.removesuffix("es"),
            _IES_PLURAL_PATTERN.sub("y", word),
        )
        for form in forms:
            canonical_word = SYNONYMS.get(form, form)
            if canonical_word in WORD_CATEGORIES or canonical_word in self.definitions:
                return canonical_word
        return None

    def format_unknown_word_error(self, word: str) -> str:
        """Return the error message for an unknown word, with a spelling suggestion if any."""
        valid_words = [*self.definitions, *WORD_CATEGORIES, *SYNONYMS]
        close_matches = get_close_matches(word[:64], valid_words, n=1, cutoff=0.7)
        suggestion = f" (did you mean {close_matches[0]!r}?)" if close_matches else ""
        return f"unknown word {word[:MAX_NAME_CHARACTERS]!r}{suggestion}"

    def resolve_formula(self, formula: Formula) -> Formula:
        """Return `formula` with each word in canonical form. Raise `Invalid` if one is unknown."""
        if isinstance(formula, Not):
            return Not(self.resolve_formula(formula.term))
        if not isinstance(formula, str):
            return type(formula)(tuple(map(self.resolve_formula, formula.terms)))
        if canonical_word := self.resolve_word(formula):
            return canonical_word
        if formula in RELATION_WORDS:
            raise Invalid(f"{formula!r} relates two regions, which only an arrangement can do")
        # Hyphenated attribute words, such as "top-left", form a phrase.
        parts = [self.resolve_word(part) for part in formula.split("-")]
        if all(part in WORD_CATEGORIES for part in parts):
            return Phrase(tuple(filter(None, parts)))
        raise Invalid(
            f"{self.format_unknown_word_error(formula)}; "
            "`podoba concepts` lists the words and concepts"
        )

    def expand_formula(self, formula: Formula) -> Formula:
        """Return a resolved formula with its concepts replaced, recursively, by attribute words."""
        if isinstance(formula, str):
            if formula in WORD_CATEGORIES:
                return formula
            expansion, _ = self._expand_concept(formula, ancestors=())
            return expansion
        if isinstance(formula, Not):
            return Not(self.expand_formula(formula.term))
        return type(formula)(tuple(map(self.expand_formula, formula.terms)))

    def _expand_concept(self, concept_name: str, ancestors: tuple[str, ...]) -> tuple[Formula, int]:
        """Return a concept's expansion, and the length of its longest chain of dependencies.

        `ancestors` are the concepts whose expansion is in progress, outermost first.
        """
        if concept_name in ancestors:
            cycle = " -> ".join([*ancestors[ancestors.index(concept_name) :], concept_name])
            raise _DefinitionError(concept_name, f"the definition is circular: {cycle}")
        depth_message = f"concept definitions are nested more than {MAX_DEFINITION_DEPTH} deep"
        if len(ancestors) >= MAX_DEFINITION_DEPTH:
            raise _DefinitionError(ancestors[0], depth_message)
        if concept_name not in self._expansion_cache:
            with _attribute_errors_to(concept_name):
                formula = self.resolve_formula(_parse_definition(self.definitions[concept_name]))
                dependency_depths = [
                    self._expand_concept(word, (*ancestors, concept_name))[1]
                    for word, _ in iter_atoms(formula)
                    if word not in WORD_CATEGORIES
                ]
                expansion = self.expand_formula(formula)
                depth = 1 + max(dependency_depths, default=0)
                if exceeds_atom_count(expansion, MAX_EXPANDED_WORDS):
                    raise Invalid(f"the definition expands to more than {MAX_EXPANDED_WORDS} words")
                if depth > MAX_DEFINITION_DEPTH:
                    raise Invalid(depth_message)
                self._expansion_cache[concept_name] = expansion, depth
        return self._expansion_cache[concept_name]

    def compute_membership(self, formula: Formula, attributes: RegionAttributes) -> Array:
        """Compute the (m,) memberships, in 0..1, of m regions in a resolved formula."""
        return evaluate_formula(self.expand_formula(formula), attributes.compute_membership)


def _parse_concept_file(text: str) -> tuple[dict[str, str], dict[str, int]]:
    """Return the normalized definitions and their line numbers, both by concept name.

    Only the syntax is checked: the words in the definitions are not resolved.
    """
    if len(text) > MAX_CONCEPT_FILE_CHARACTERS:
        raise Invalid(
            f"a concept file has at most {MAX_CONCEPT_FILE_CHARACTERS:,} characters; "
            f"got {len(text):,}"
        )
    definitions: dict[str, str] = {}
    line_numbers: dict[str, int] = {}
    for line_number, raw_line in enumerate(re.split(r"\r\n|[\r\n\u2028]", text), 1):
        line = normalize_text(raw_line)
        statement = re.split("#|//", line)[0].strip()
        if not statement:
            continue
        try:
            parts = [part.strip() for part in re.split("[:=]=?", statement, maxsplit=1)]
            if len(parts) == 1:
                raise Invalid(f"there is no '='; write it like {_EXAMPLE_DEFINITION!r}")
            if re.match(r"[^#]*#[0-9a-f]{6}\b", line):
                raise Invalid("a definition takes color names, not #rrggbb: '#' begins a comment")
            concept_name, definition = parts
            _validate_concept_name(concept_name)
            if concept_name in line_numbers:
                raise Invalid(
                    f"{concept_name!r} is already defined on line {line_numbers[concept_name]}"
                )
            definitions[concept_name] = _normalize_definition(definition)
            line_numbers[concept_name] = line_number
            _validate_concept_count(definitions)
        except Invalid as error:
            raise Invalid(f"line {line_number}: {error}") from None
    return definitions, line_numbers


def _normalize_definition(definition: str) -> str:
    """Check the syntax of `definition`, and return it with canonical operators and spacing."""
    _parse_definition(definition)
    text = " ".join(tokenize_formula(definition))
    return validate_formula_length(text.replace("( ", "(").replace(" )", ")"))


@cache
def _read_builtin_concepts() -> dict[str, str]:
    definitions, _ = _parse_concept_file(Path(__file__).with_suffix(".txt").read_text("utf-8"))
    return definitions


def load_builtin_concepts() -> dict[str, str]:
    """Return a copy of the built-in definitions, by concept name."""
    return dict(_read_builtin_concepts())


def _validate_definitions(custom_concepts: Mapping[str, str]) -> None:
    _validate_concept_count(custom_concepts)
    vocabulary = Vocabulary(custom_concepts)
    for concept_name in custom_concepts:
        with _attribute_errors_to(concept_name):
            _validate_concept_name(concept_name)
    # The built-in concepts are expanded too, since they may depend on an overridden one.
    for concept_name in [*custom_concepts, *_read_builtin_concepts()]:
        vocabulary.expand_formula(concept_name)


def validate_concepts(custom_concepts: Mapping[str, str]) -> None:
    """Raise `Invalid` unless every name is valid and every definition can be expanded."""
    try:
        _validate_definitions(custom_concepts)
    except _DefinitionError as error:
        raise Invalid(str(error)) from None


def parse_concepts(text: str, custom_concepts: Mapping[str, str] | None = None) -> dict[str, str]:
    """Parse and validate a concept file, and return its normalized definitions by name.

    The definitions may refer to, or override, the existing `custom_concepts`. An error in the file
    raises `Invalid` with the line number.
    """
    definitions, line_numbers = _parse_concept_file(text)
    try:
        # The file's concepts come first in the mapping, so that its errors are reported first.
        _validate_definitions(definitions | {**(custom_concepts or {}), **definitions})
    except _DefinitionError as error:
        if error.concept_name in line_numbers:
            raise Invalid(f"line {line_numbers[error.concept_name]}: {error.reason}") from None
        raise Invalid(str(error)) from None
    return definitions


def find_region_concepts(regions: Regions, custom_concepts: Mapping[str, str]) -> list[list[str]]:
    """Return the names of the concepts that each region matches, by descending membership."""
    vocabulary = Vocabulary(custom_concepts)
    attributes = RegionAttributes.from_regions(regions)
    memberships = {
        concept: vocabulary.compute_membership(concept, attributes)
        for concept in vocabulary.definitions
    }

    def list_matching_concepts(index: int) -> list[str]:
        matches = [
            concept
            for concept, membership in memberships.items()
            if membership[index] >= MEMBERSHIP_THRESHOLD
        ]
        return sorted(matches, key=lambda concept: -memberships[concept][index])

    return [list_matching_concepts(index) for index in range(len(regions))]
