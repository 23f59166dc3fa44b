"""The tokenizer and the token embedding table of SigLIP 2's text encoder.

This implements the byte-pair encoding of the published tokenizer.json on sorted arrays, which load
in milliseconds. The `tokenizers` package needs seconds and 400 MB for this vocabulary. Unlike that
package, it treats special tokens such as "<eos>" as ordinary text, and collapses whitespace.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from podoba_core.vision.arrays import Array

SEQUENCE_LENGTH = 64
PADDING_TOKEN_ID, END_TOKEN_ID = 0, 1
SPACE_MARKER = "\N{LOWER ONE EIGHTH BLOCK}"
# A token has at most 16 characters, so any text beyond this limit would be truncated anyway.
MAX_INPUT_CHARACTERS = 32 * SEQUENCE_LENGTH
TOKEN_TABLE_TENSOR_NAME = "embeddings.token_embedding.weight"
TOKEN_TABLE_SHAPE = (256_000, 768)
ROW_BATCH_SIZE = 8000


class SliceableTable(Protocol):
    """A 2-D array that can be read by row slices, without loading all of it."""

    def __getitem__(self, rows: slice, /) -> Array: ...


def _build_pair_keys(left_ids: Array, right_ids: Array) -> Array:
    """Pack pairs of token IDs into sortable int64 keys."""
    return np.asarray(left_ids.astype(np.int64) << 32 | right_ids)


def _find_indices(sorted_keys: Array, keys: Array) -> Array:
    """Return the index in `sorted_keys` of each of `keys`, or -1 if it is missing."""
    indices = np.searchsorted(sorted_keys, keys).clip(max=len(sorted_keys) - 1)
    return np.where(sorted_keys[indices] == keys, indices, -1)


def build_encoding_tables(tokenizer: Mapping[str, Any]) -> dict[str, Array]:
    """Convert a parsed tokenizer.json to the tokenizer's arrays, by `Vocabulary` field name."""
    token_ids, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    characters = sorted(token for token in token_ids if len(token) == 1)
    byte_ids = [token_ids.get(f"<0x{byte:02X}>", PADDING_TOKEN_ID) for byte in range(256)]
    left_ids, right_ids, merged_ids = np.array(
        [(token_ids[left], token_ids[right], token_ids[left + right]) for left, right in merges],
        np.int32,
    ).T
    pair_keys = _build_pair_keys(left_ids, right_ids)
    ranks = np.argsort(pair_keys).astype(np.int32)
    return {
        "characters": np.array([ord(character) for character in characters], np.int64),
        "character_ids": np.array([token_ids[character] for character in characters], np.int32),
        "byte_ids": np.array(byte_ids),
        "pairs": pair_keys[ranks],
        "pair_ranks": ranks,
        "pair_ids": merged_ids[ranks],
    }


def quantize_token_table(table: SliceableTable) -> dict[str, Array]:
    """Quantize the token embeddings to int8 `rows` with per-row `scales`; see `Vocabulary`."""
    rows, scales = np.empty(TOKEN_TABLE_SHAPE, np.int8), np.empty(TOKEN_TABLE_SHAPE[0], np.float32)
    for start in range(0, len(rows), ROW_BATCH_SIZE):
        batch = slice(start, start + ROW_BATCH_SIZE)
        embeddings = table[batch]
        scales[batch] = np.abs(embeddings).max(1) / 127 + 1e-12
        rows[batch] = np.rint(embeddings / scales[batch, None])
    return {"rows": rows, "scales": scales}


@dataclass(frozen=True)
class Vocabulary:
    """A byte-pair tokenizer with its token embeddings.

    `build_encoding_tables` and `quantize_token_table` produce the fields, whose names are also the
    keys of a cached file.

    Attributes
    ----------
    characters, character_ids
        The sorted code points that are tokens, and their token IDs.
    byte_ids
        The token ID of each byte value, for encoding any other character as UTF-8.
    pairs, pair_ranks, pair_ids
        The sorted keys of the token pairs that can be merged, the rank of each merge (lowest is
        applied first), and the ID of the resulting token.
    scales, rows
        The int8 embedding table. The embedding of token i is `rows[i] * scales[i]`.
    """

    characters: Array
    character_ids: Array
    byte_ids: Array
    pairs: Array
    pair_ranks: Array
    pair_ids: Array
    scales: Array
    rows: SliceableTable

    def _encode_characters(self, text: str) -> Array:
        """Return one token ID per character, or per UTF-8 byte of a character that has none."""
        code_points = np.array([ord(character) for character in text], np.int64)
        token_ids: list[int] = []
        for character, index in zip(text, _find_indices(self.characters, code_points), strict=True):
            if index >= 0:
                token_ids.append(self.character_ids[index])
            else:
                token_ids.extend(self.byte_ids[list(character.encode(errors="replace"))])
        return np.array(token_ids, np.int32)

    def _apply_merges(self, token_ids: Array) -> Array:
        """Repeatedly merge the adjacent pair of lowest rank, until no pair can be merged."""
        while len(token_ids) > 1:
            pair_indices = _find_indices(
                self.pairs, _build_pair_keys(token_ids[:-1], token_ids[1:])
            )
            ranks = np.where(pair_indices < 0, len(self.pairs), self.pair_ranks[pair_indices])
            position = ranks.argmin()
            if pair_indices[position] < 0:
                break
            token_ids[position] = self.pair_ids[pair_indices[position]]
            token_ids = np.delete(token_ids, position + 1)
        return token_ids

    def encode_text(self, text: str) -> list[int]:
        """Return the 64 token IDs of `text`: lowercased, terminated and padded as in training."""
        normalized_text = SPACE_MARKER.join(text.lower().split())[:MAX_INPUT_CHARACTERS]
        merged_ids = self._apply_merges(self._encode_characters(normalized_text))
        token_ids = [*merged_ids[: SEQUENCE_LENGTH - 1].tolist(), END_TOKEN_ID]
        return token_ids + [PADDING_TOKEN_ID] * (SEQUENCE_LENGTH - len(token_ids))

    def embed_tokens(self, text: str) -> Array:
        """Return the (64, 768) float32 embeddings of the tokens of `text`."""
        token_ids = self.encode_text(text)
        rows = np.concatenate([self.rows[token_id : token_id + 1] for token_id in token_ids])
        return np.asarray(rows * self.scales[token_ids, None])
