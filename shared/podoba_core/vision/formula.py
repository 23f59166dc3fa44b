"""Parsing and evaluation of fuzzy logic formulas.

AND is the minimum of its terms, OR is the maximum, and NOT is the complement.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array

MAX_NESTING_DEPTH = 16
# An inverted (left, top, right, bottom) box: the identity element of the bounding-box union.
_EMPTY_BOX = np.array([1, 1, 0, 0], np.float32)


@dataclass(frozen=True)
class Not:
    """The negation of a formula."""

    term: Formula


@dataclass(frozen=True)
class Group:
    """Base class of the operators that take several terms."""

    terms: tuple[Formula, ...]


class Or(Group):
    """A disjunction."""


class And(Group):
    """A conjunction."""


class Phrase(And):
    """A conjunction that is written without an operator, such as `large red`."""


# A string is an atom.
type Formula = str | Not | Group


@dataclass(frozen=True)
class Grammar:
    """The atoms of one formula language, and the wording of its syntax errors.

    Attributes
    ----------
    subject
        What error messages call the parsed text, such as "the concept query".
    atom_description
        What error messages call an atom, such as "a word".
    example
        A valid formula for error messages to show.
    is_atom
        Returns a truthy value if a token is an atom.
    allows_phrases
        Whether adjacent terms form a conjunction without "and".
    """

    subject: str
    atom_description: str
    example: str
    is_atom: Callable[[str], object]
    allows_phrases: bool = False

    def parse(self, tokens: Iterable[str]) -> Formula:
        """Parse `tokens` into a formula. Raise `Invalid` on a syntax error."""
        return _Parser(self, deque(tokens)).parse()


def join_terms(operator: type[Group], terms: list[Formula]) -> Formula:
    """Combine `terms` with `operator`. A single term is returned unwrapped."""
    return terms[0] if len(terms) == 1 else operator(tuple(terms))


@dataclass(frozen=True)
class _Parser:
    """A recursive descent parser. Precedence, from highest to lowest: phrase, NOT, AND, OR."""

    grammar: Grammar
    tokens: deque[str]

    def parse(self) -> Formula:
        formula = self._parse_or(depth=0)
        if self.tokens:
            raise self._build_syntax_error("'and' or 'or'")
        return formula

    def _build_syntax_error(self, expected: str) -> Invalid:
        actual = repr(self.tokens[0][:20]) if self.tokens else "the end"
        return Invalid(
            f"expected {expected} in {self.grammar.subject} but found {actual}; "
            f"write it like {self.grammar.example!r}"
        )

    def _peek_token(self) -> str:
        """Return the next token without consuming it, or "" at the end of the input."""
        return self.tokens[0] if self.tokens else ""

    def _accept_token(self, *accepted_tokens: str) -> bool:
        """Consume the next token if it is one of `accepted_tokens`, and return whether it was."""
        if self._peek_token() not in accepted_tokens:
            return False
        self.tokens.popleft()
        return True

    def _parse_or(self, depth: int) -> Formula:
        terms = [self._parse_and(depth)]
        while self._accept_token("or"):
            terms.append(self._parse_and(depth))
        return join_terms(Or, terms)

    def _parse_and(self, depth: int) -> Formula:
        terms = [self._parse_not_or_phrase(depth)]
        while self._accept_token("and", ",") or (
            self.grammar.allows_phrases and self._peek_token() == "not"
        ):
            terms.append(self._parse_not_or_phrase(depth))
        return join_terms(And, terms)

    def _parse_not_or_phrase(self, depth: int) -> Formula:
        if depth > MAX_NESTING_DEPTH:
            raise Invalid(f"{self.grammar.subject} is nested more than {MAX_NESTING_DEPTH} deep")
        if self._accept_token("not"):
            return Not(self._parse_not_or_phrase(depth + 1))
        terms = [self._parse_primary(depth)]
        while self.grammar.allows_phrases and (
            self._peek_token() == "(" or self.grammar.is_atom(self._peek_token())
        ):
            terms.append(self._parse_primary(depth))
        return join_terms(Phrase, terms)

    def _parse_primary(self, depth: int) -> Formula:
        """Parse an atom or a parenthesized formula."""
        if self._accept_token("("):
            formula = self._parse_or(depth + 1)
            if not self._accept_token(")"):
                raise self._build_syntax_error("')'")
            return formula
        if not self.grammar.is_atom(self._peek_token()):
            raise self._build_syntax_error(self.grammar.atom_description)
        return self.tokens.popleft()


def iter_atoms(formula: Formula, is_positive: bool = True) -> Iterator[tuple[str, bool]]:
    """Yield each atom and whether it is positive, that is, under an even number of NOTs."""
    if isinstance(formula, str):
        yield formula, is_positive
    elif isinstance(formula, Not):
        yield from iter_atoms(formula.term, not is_positive)
    else:
        for term in formula.terms:
            yield from iter_atoms(term, is_positive)


def exceeds_atom_count(formula: Formula, max_count: int) -> bool:
    """Return whether `formula` has more than `max_count` atoms, without visiting the excess."""
    return any(index >= max_count for index, _ in enumerate(iter_atoms(formula)))


def evaluate_formula(formula: Formula, evaluate_atom: Callable[[str], Array]) -> Array:
    """Compute the truth values of `formula` in 0..1, element by element, from its atoms' values."""
    if isinstance(formula, str):
        return evaluate_atom(formula)
    if isinstance(formula, Not):
        return 1 - evaluate_formula(formula.term, evaluate_atom)
    values = [evaluate_formula(term, evaluate_atom) for term in formula.terms]
    return np.asarray(np.min(values, 0) if isinstance(formula, And) else np.max(values, 0))


def evaluate_formula_with_boxes(
    formula: Formula, evaluate_atom: Callable[[str], tuple[Array, Array]]
) -> tuple[Array, Array]:
    """Compute the truth values of `formula` for n images, and the boxes that explain them.

    Parameters
    ----------
    evaluate_atom
        Returns an atom's (n,) truth values and (n, 4) boxes.

    Returns
    -------
    scores
        (n,) truth values in 0..1.
    boxes
        (n, 4) bounding boxes of the positive atoms that determined each score, or the whole image
        if there are none.
    """

    def evaluate_term(term: Formula, is_positive: bool) -> tuple[Array, Array]:
        if isinstance(term, str):
            scores, boxes = evaluate_atom(term)
            if is_positive:
                return scores, boxes
            return 1 - scores, np.broadcast_to(_EMPTY_BOX, boxes.shape)
        if isinstance(term, Not):
            return evaluate_term(term.term, not is_positive)
        is_conjunction = isinstance(term, And) == is_positive  # De Morgan's laws
        scores, boxes = evaluate_term(term.terms[0], is_positive)
        for operand in term.terms[1:]:
            operand_scores, operand_boxes = evaluate_term(operand, is_positive)
            if is_conjunction:
                # The union takes the minimum of left and top, and the maximum of right and bottom.
                boxes = np.where(
                    _EMPTY_BOX, np.minimum(boxes, operand_boxes), np.maximum(boxes, operand_boxes)
                )
                scores = np.minimum(scores, operand_scores)
            else:
                boxes = np.where((operand_scores > scores)[:, None], operand_boxes, boxes)
                scores = np.maximum(scores, operand_scores)
        return scores, boxes

    scores, boxes = evaluate_term(formula, is_positive=True)
    is_empty, whole_image_box = (boxes == _EMPTY_BOX).all(1), 1 - _EMPTY_BOX
    return scores, np.where(is_empty[:, None], whole_image_box, boxes)
