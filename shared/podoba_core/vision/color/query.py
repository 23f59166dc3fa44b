"""Parsing of a textual color query, such as `red=60% white=40%`, into a `palette` signature."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
from PIL import ImageColor

from podoba_core.contracts.errors import Invalid
from podoba_core.vision.arrays import Array
from podoba_core.vision.color.names import (
    BASIC_COLOR_NAMES,
    classify_colors,
    compute_name_memberships,
)
from podoba_core.vision.color.palette import MAX_COLORS, build_palette_signature
from podoba_core.vision.color.spaces import rgb_to_lab

# A basic color name matches all of its shades. Among images that have the requested fraction, the
# one nearest to this prototype, or to the CSS color of the same name, ranks first.
_PROTOTYPE_SHADES = {
    "black": "#000000",
    "grey": "#888888",
    "white": "#ffffff",
    "red": "#d01818",
    "orange": "#f08018",
    "yellow": "#f4dc20",
    "green": "#409830",
    "blue": "#2860d0",
    "purple": "#8038a8",
    "pink": "#f490b8",
    "brown": "#784824",
}
# The part of a term's fraction that is also assigned to a basic name's prototype shade, and to an
# exact color's basic name. The latter finds the nearest match if no image has the exact color.
PROTOTYPE_SHADE_WEIGHT, NEAREST_NAME_WEIGHT = 0.03, 0.3
# For each modifier, the gray level that it blends into the color, and the blend factor.
_MODIFIERS = {"light": (255, 0.45), "pale": (255, 0.6), "dark": (0, 0.45), "deep": (0, 0.3)}
_MAX_WORDS_PER_COLOR = 3
_MAX_TOTAL_FRACTION = 1.011  # rounded thirds and sixths may sum to 101%
_MIN_FRACTION = 1e-4  # a smaller value would underflow in float16

_USAGE_HINT = "write colors as in 'red', 'navy, #ffd700' or 'red=60% white=40%'"
_SEPARATOR_PATTERN = re.compile(r"[,;+&](?![^(]*\))|\b(?:and|with)\b")
_TOKEN_PATTERN = re.compile(r"\w+\([^()]*\)|[=:]\s*[^\s=:]*|[^\s=:]+")
_NUMBER_PATTERN = re.compile(r"(-?(?:\d{1,9}(?:\.\d*)?|\.\d+))(%?)")
_CSS_FUNCTION_PATTERN = re.compile(r"(rgb|hsl)a?\(([^()]*)\)")
_CSS_ARGUMENT_PATTERN = re.compile(r"-?[\d.]+%?")
_BARE_HEX_PATTERN = re.compile(r"[0-9a-f]{6}")


@dataclass
class _ColorTerm:
    """One color of a query.

    Attributes
    ----------
    rgb
        The (3,) color, in 0..255.
    basic_name
        The element of `BASIC_COLOR_NAMES` that the term consists of, or None for an exact color.
    fraction_text
        The unparsed percentage or weight, such as "=60%", if the term has one.
    """

    rgb: Array
    basic_name: str | None = None
    fraction_text: str | None = None


def _is_fraction_token(token: str) -> bool:
    if token[0] in "=:":
        return True
    return bool(_NUMBER_PATTERN.fullmatch(token) and not _BARE_HEX_PATTERN.fullmatch(token))


def _parse_color(words: list[str]) -> _ColorTerm | None:
    """Return the single color that `words` name together, or None if they name none."""
    # "yellow green" is two colors, although CSS defines "yellowgreen".
    if words[0] in BASIC_COLOR_NAMES and len(words) > 1:
        return None
    color_text = re.sub(r"[-_]", "", "".join(words)) if words[0].isalpha() else " ".join(words)
    color_text = color_text.replace("gray", "grey")
    if _BARE_HEX_PATTERN.fullmatch(color_text):
        css_color = f"#{color_text}"
    else:
        css_color = _PROTOTYPE_SHADES.get(color_text, color_text)
    try:
        rgb = np.array(ImageColor.getrgb(css_color)[:3], float)
    except ValueError:
        return _parse_compound_color(words)
    if not (0 <= rgb.min() <= rgb.max() <= 255):
        raise Invalid(f"color {color_text!r} is out of range: each RGB channel must be in 0..255")
    return _ColorTerm(rgb, color_text if color_text in BASIC_COLOR_NAMES else None)


def _parse_compound_color(words: list[str]) -> _ColorTerm | None:
    """Parse a color that CSS does not define, such as "light brown" or "navy blue"."""
    if len(words) > 1 and words[0] in _MODIFIERS and (base := _parse_color(words[1:])):
        gray_level, blend_factor = _MODIFIERS[words[0]]
        return _ColorTerm(base.rgb + blend_factor * (gray_level - base.rgb))
    if len(words) == 2 and words[0].isalpha() and words[1] in BASIC_COLOR_NAMES:
        # A CSS color followed by its own basic name is that CSS color.
        shade = _parse_color(words[:1])
        if shade and not shade.basic_name:
            [basic_name] = classify_colors(rgb_to_lab(shade.rgb[None]))
            if basic_name == words[1]:
                return shade
    return None


def _build_unknown_color_error(word: str) -> Invalid:
    if word.startswith("#"):
        return Invalid(f"{word!r} is not a hex color: expected 3 or 6 of the digits 0-9 and a-f")
    if word in _MODIFIERS:
        return Invalid(f"{word!r} must be followed by a color, as in '{word} green'")
    suggestions = get_close_matches(word, ImageColor.colormap, n=1, cutoff=0.7)
    if suggestions:
        return Invalid(f"unknown color {word!r}; did you mean {suggestions[0]!r}?")
    return Invalid(f"unknown color {word!r}; use a CSS name or a hex code like #ff8800")


def _parse_leading_color(tokens: list[str]) -> tuple[_ColorTerm, int]:
    """Return the color that the longest prefix of `tokens` names, and that prefix's length."""
    for token_count in range(min(len(tokens), _MAX_WORDS_PER_COLOR), 0, -1):
        if term := _parse_color(tokens[:token_count]):
            return term, token_count
    has_modifier = tokens[0] in _MODIFIERS and len(tokens) > 1 and not _is_fraction_token(tokens[1])
    raise _build_unknown_color_error(tokens[1] if has_modifier else tokens[0])


def _parse_phrase(phrase: str) -> list[_ColorTerm]:
    """Parse the colors between two separators.

    A fraction belongs to the color before it. If the phrase starts with a fraction, as in
    "60% red", each fraction belongs to the color after it.
    """
    tokens = _TOKEN_PATTERN.findall(phrase)
    fractions_come_first = bool(tokens) and _is_fraction_token(tokens[0])
    if fractions_come_first:
        tokens = [token for token in tokens if token != "of"]
    terms: list[_ColorTerm] = []
    pending_fraction = None
    while tokens:
        token_count = 1
        if not _is_fraction_token(tokens[0]):
            term, token_count = _parse_leading_color(tokens)
            term.fraction_text, pending_fraction = pending_fraction, None
            terms.append(term)
        elif fractions_come_first and pending_fraction is None and len(tokens) > 1:
            pending_fraction = tokens[0]
        elif terms and terms[-1].fraction_text is None and pending_fraction is None:
            terms[-1].fraction_text = tokens[0]
        else:
            raise Invalid(f"the fraction {tokens[0]!r} belongs to no color; {_USAGE_HINT}")
        tokens = tokens[token_count:]
    return terms


def _parse_amount(fraction_text: str | None) -> tuple[float, bool]:
    """Return the number in `fraction_text`, 1 by default, and whether it is a percentage."""
    text = "1" if fraction_text is None else fraction_text.lstrip("=:").strip()
    if not (match := _NUMBER_PATTERN.fullmatch(text)):
        raise Invalid(
            f"{text!r} is not a fraction; expected a percentage (red=60%) or a weight (red:2)"
        )
    if float(match[1]) <= 0:
        raise Invalid(f"a color's fraction must be above zero; got {text}")
    return float(match[1]), bool(match[2])


def _compute_fractions(terms: list[_ColorTerm]) -> Array:
    """Return the fraction of the image that each term requests.

    Percentages are used as given. Weights divide the remainder proportionally, unless they sum to
    less than the remainder, in which case they are used as fractions.
    """
    parsed_amounts = [_parse_amount(term.fraction_text) for term in terms]
    amounts, is_percentage = map(np.array, zip(*parsed_amounts, strict=True))
    fractions = np.where(is_percentage, amounts / 100, 0)
    weights = np.where(is_percentage, 0, amounts)
    total_fraction = fractions.sum()
    if total_fraction > _MAX_TOTAL_FRACTION:
        raise Invalid(f"the percentages add up to {100 * total_fraction:g}%; the maximum is 100%")
    if weights.any():
        remainder = 1 - total_fraction
        if remainder < 1e-6:
            raise Invalid(
                "the percentages add up to 100%, which leaves nothing for the other colors"
            )
        fractions = fractions + weights * min(1, remainder / weights.sum())
    return np.asarray(np.maximum(fractions, _MIN_FRACTION))


def _format_css_function(match: re.Match[str]) -> str:
    """Rewrite a CSS color function with commas, which Pillow requires, and without opacity."""
    arguments = _CSS_ARGUMENT_PATTERN.findall(match[2])[:3]
    return f"{match[1]}({','.join(arguments)})"


def _normalize_query_text(text: str) -> str:
    """Lowercase `text`, attach percent signs, split hyphenated names and rewrite CSS functions."""
    text = re.sub(r"(?<!\s)\s+%", "%", text.lower())
    text = re.sub(r"(?<=[a-z])[-_](?=[a-z])", " ", text)
    return _CSS_FUNCTION_PATTERN.sub(_format_css_function, text)


def parse_color_query(text: str) -> Array:
    """Return the `palette` signature that requests the colors in `text`, or raise `Invalid`.

    A color is a CSS name, a CSS function or a hex code. A basic name such as "green" matches all
    of its shades. Colors without a fraction have equal weight. If the fractions sum to less than
    one, the rest of the image is unconstrained.
    """
    phrases = _SEPARATOR_PATTERN.split(_normalize_query_text(text))
    terms = [term for phrase in phrases for term in _parse_phrase(phrase)]
    if not terms:
        raise Invalid(f"the query contains no color; {_USAGE_HINT}")
    if len(terms) > MAX_COLORS:
        raise Invalid(f"a query may have at most {MAX_COLORS} colors; got {len(terms)}")
    rgb = np.array([term.rgb for term in terms])
    fractions = _compute_fractions(terms)
    one_hot_names = np.array(
        [[term.basic_name == color_name for color_name in BASIC_COLOR_NAMES] for term in terms]
    )
    is_basic = one_hot_names.any(1)
    name_memberships = np.where(
        is_basic[:, None],
        one_hot_names,
        NEAREST_NAME_WEIGHT * compute_name_memberships(rgb_to_lab(rgb)),
    )
    color_fractions = fractions * np.where(is_basic, PROTOTYPE_SHADE_WEIGHT, 1)
    # A basic name adds two shades: its prototype, typical of photos, and its CSS color, typical
    # of graphics.
    css_shades = [ImageColor.getrgb(term.basic_name) for term in terms if term.basic_name]
    return build_palette_signature(
        np.vstack([rgb, *css_shades]),
        np.append(color_fractions, color_fractions[is_basic]),
        fractions @ name_memberships,
        is_text_query=True,
    )
