"""Download of published model weights, and their conversion to cached ONNX graphs."""

import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import filelock
import numpy as np

from podoba_core.contracts.errors import Unavailable
from podoba_core.media.digest import hash_stream
from podoba_core.runtime.settings import Settings
from podoba_core.vision.arrays import Array
from podoba_core.vision.learned import siglip2_vocabulary
from podoba_core.vision.learned.siglip2_vocabulary import Vocabulary
from podoba_core.vision.model import ModelSpec
from podoba_core.vision.resize import resize_image

log = logging.getLogger(__name__)

WEIGHTS_FILENAME = "model.safetensors"
TOKENIZER_FILENAME = "tokenizer.json"
# Accurate int8 inference reaches about 0.995. On a CPU without VNNI, it can saturate and be lower.
MIN_INT8_COSINE_SIMILARITY = 0.985
PROBE_SENTENCES = (
    "harbour",
    "a child in a yellow coat feeds ducks by the river",
    "starý most v mlze",
    "жёлтый трамвай",
)


def _describe_alternative(model: ModelSpec) -> str:
    """Return the part of an error message that says how to index without `model`."""
    if model.tokenizer_sha256 or model.text_model:
        return "leave out `--with text`"
    return "use `--profile fast`, which needs no model"


def _download_from_hub(model: ModelSpec, filename: str = WEIGHTS_FILENAME) -> Path:
    """Return the path of a model's file in the hub's cache, downloading it if necessary."""
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model.repository, filename, revision=model.revision))
    except Exception as error:  # the hub client does not wrap its HTTP library's exceptions
        raise Unavailable(
            f"the model {model.repository} is not on this machine, and could not be downloaded "
            f"({type(error).__name__}). Connect to the network, set PODOBA_MODEL_DIR to a "
            f"directory that contains it, or {_describe_alternative(model)}"
        ) from error


def _find_in_model_directory(model: ModelSpec, filename: str, model_directory: Path) -> Path:
    for subdirectory in (model.repository, model.repository.split("/")[-1], "."):
        if (path := model_directory / subdirectory / filename).is_file():
            return path
    raise Unavailable(
        f"PODOBA_MODEL_DIR ({model_directory}) has no {filename} of {model.repository}. "
        f"Put it there, or {_describe_alternative(model)}"
    )


def _get_published_file(
    model: ModelSpec, filename: str, expected_sha256: str | None, settings: Settings
) -> Path:
    """Return the path of one of the publisher's files, after verifying its SHA-256."""
    if settings.model_dir:
        path = _find_in_model_directory(model, filename, settings.model_dir)
    else:
        path = _download_from_hub(model, filename)
    with path.open("rb") as stream:
        if hash_stream(stream) != expected_sha256:
            raise Unavailable(
                f"{path} is not revision {model.revision} of {model.repository}, or is corrupt. "
                f"Replace it, or {_describe_alternative(model)}"
            )
    return path


def _open_safetensors(path: Path) -> Any:
    """Memory-map a file. The pages that are read count as resident memory until it is closed."""
    from safetensors import safe_open

    return safe_open(path, "numpy")


@dataclass(frozen=True)
class _LazyTensor:
    """A tensor that is read in slices of rows, because it is too large to load at once."""

    path: Path
    name: str

    def __getitem__(self, rows: slice) -> Array:
        return np.asarray(_open_safetensors(self.path).get_slice(self.name)[rows])


class _Weights(Mapping[str, Array]):
    """The tensors of one network, each of which is read on access."""

    def __init__(self, model: ModelSpec, settings: Settings) -> None:
        self._path = _get_published_file(model, WEIGHTS_FILENAME, model.weights_sha256, settings)
        self._prefix = f"{model.tensor_prefix}." if model.tensor_prefix else ""
        all_names = _open_safetensors(self._path).keys()
        self._tensor_names = [
            name.removeprefix(self._prefix) for name in all_names if name.startswith(self._prefix)
        ]

    def __getitem__(self, name: str) -> Array:
        if name not in self._tensor_names:
            raise KeyError(name)
        return np.asarray(_open_safetensors(self._path).get_tensor(self._prefix + name))

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensor_names)

    def __len__(self) -> int:
        return len(self._tensor_names)

    def get_lazy_tensor(self, name: str) -> _LazyTensor:
        """Return the tensor `name` without reading it."""
        return _LazyTensor(self._path, self._prefix + name)


def _ensure_cached_file(
    model: ModelSpec, settings: Settings, suffix: str, build_content: Callable[[], bytes]
) -> Path:
    """Return the path of a file in the model cache, creating it atomically if it is missing."""
    stem = f"{model.repository.replace('/', '--')}-{model.revision[:12]}"
    if model.tensor_prefix:
        stem += f"-{model.tensor_prefix}"
    path = settings.cache / "models" / f"{stem}-g{model.graph_version}-{suffix}"
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):
            if not path.exists():
                content = build_content()
                partial_path = path.with_suffix(".part")
                with partial_path.open("wb") as stream:
                    stream.write(content)
                    stream.flush()
                    os.fsync(stream.fileno())
                partial_path.replace(path)
    except OSError as error:
        raise Unavailable(f"cannot write the model to PODOBA_CACHE: {error}") from error
    return path


def _build_vocabulary(model: ModelSpec, settings: Settings) -> bytes:
    """Return the encoding tables and the quantized token table, in safetensors format."""
    from safetensors.numpy import save

    tokenizer_path = _get_published_file(
        model, TOKENIZER_FILENAME, model.tokenizer_sha256, settings
    )
    encoding_tables = siglip2_vocabulary.build_encoding_tables(
        json.loads(tokenizer_path.read_bytes())
    )
    token_table = _Weights(model, settings).get_lazy_tensor(
        siglip2_vocabulary.TOKEN_TABLE_TENSOR_NAME
    )
    return save(encoding_tables | siglip2_vocabulary.quantize_token_table(token_table))


def ensure_vocabulary_file(model: ModelSpec, settings: Settings) -> Path:
    """Return the path of a text model's tokenizer and token table, building it on first use."""
    return _ensure_cached_file(
        model, settings, "vocabulary.safetensors", lambda: _build_vocabulary(model, settings)
    )


def open_vocabulary(model: ModelSpec, settings: Settings) -> Vocabulary:
    """Open a text model's vocabulary. The token table is memory-mapped, and read row by row."""
    tensors = _open_safetensors(ensure_vocabulary_file(model, settings))
    small_tensors = {name: tensors.get_tensor(name) for name in {*tensors.keys()} - {"rows"}}
    return Vocabulary(**small_tensors, rows=tensors.get_slice("rows"))


def _build_probe_inputs(model: ModelSpec, settings: Settings) -> list[Array]:
    """Return the inputs on which an int8 graph is compared with the float32 one.

    For an image model, they are noise with equal energy in each octave, on which int8 has the same
    error as on photos.
    """
    if model.tokenizer_sha256 or model.text_model:
        return list(map(open_vocabulary(model, settings).embed_tokens, PROBE_SENTENCES))
    rng = np.random.default_rng(0)

    def generate_noise_image() -> Array:
        octaves = [rng.normal(0, 22, (2**level, 2**level, 3)) for level in range(2, 8)]
        noise = np.sum([resize_image(octave, 224, 224) for octave in octaves], axis=0)
        return np.asarray(np.clip(128 + noise, 0, 255), np.uint8)

    return [generate_noise_image() for _ in range(3)]


def _compute_unit_embeddings(graph: bytes, feeds: list[dict[str, Array]]) -> Array:
    """Run `graph` on the CPU, and return its first output for each feed as a unit-norm row."""
    from onnxruntime import InferenceSession

    session = InferenceSession(graph, providers=["CPUExecutionProvider"])
    embeddings = np.array([session.run(None, feed)[0].ravel() for feed in feeds])
    return np.asarray(embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True))


def _hash_cpu_features() -> str:
    """Return a cache key for this CPU's instruction sets.

    Machines may share a cache, and an int8 graph that is accurate on one can saturate on another.
    """
    features = bytes(cv2.checkHardwareSupport(feature) for feature in range(512))
    return hashlib.sha256(features).hexdigest()[:8]


def _build_graph(model: ModelSpec, settings: Settings, int8: bool) -> bytes:
    """Return the serialized graph, quantized if `int8` is set and the result is accurate."""
    weights = _Weights(model, settings)
    if int8:
        feeds = [model.build_inputs(probe) for probe in _build_probe_inputs(model, settings)]
        expected_embeddings = _compute_unit_embeddings(model.build_graph(weights, False), feeds)
        quantized_graph = model.build_graph(weights, True)
        quantized_embeddings = _compute_unit_embeddings(quantized_graph, feeds)
        min_similarity = (expected_embeddings * quantized_embeddings).sum(1).min()
        if min_similarity >= MIN_INT8_COSINE_SIMILARITY:
            return quantized_graph
        log.warning(
            "int8 is inaccurate on this CPU (cosine similarity %.3f); using float32", min_similarity
        )
    return model.build_graph(weights, False)


def ensure_graph_file(model: ModelSpec, settings: Settings, int8: bool) -> Path:
    """Return the path of the model's ONNX graph, building it on first use.

    With `int8`, the graph is quantized, provided that the result is accurate on this CPU.
    """
    variant = f"cpu-{_hash_cpu_features()}" if int8 else "float32"
    return _ensure_cached_file(
        model, settings, f"{variant}.onnx", lambda: _build_graph(model, settings, int8)
    )
