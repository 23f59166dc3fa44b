"""Tests of the SigLIP 2 image encoder, text encoder and tokenizer."""

import json
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime import InferenceSession
from PIL import Image

from podoba.extraction.models import model_files
from podoba.extraction.models.runner import OnnxModelRunner
from podoba_core.contracts.errors import Unavailable
from podoba_core.media.codec import WORKING_SIDE_PIXELS
from podoba_core.runtime.settings import Settings
from podoba_core.vision.image import Picture
from podoba_core.vision.learned import siglip2
from podoba_core.vision.learned.graph_builder import GraphBuilder
from podoba_core.vision.learned.siglip2 import IMAGE_MODEL, SIGLIP2, TEXT_MODEL, WEAK_MATCH_COSINE
from tests.support.images import SCENE_NAMES, decode_content, encode_image, load_photo

# Computed with `transformers` by tests/benchmarks/peers/siglip_vectors.py.
REFERENCE = json.loads((Path(__file__).parents[1] / "data/siglip2.json").read_text())
MODEL_RUNNER = OnnxModelRunner(Settings(), thread_count=2)


def embed_photos(*scene_names, runner=MODEL_RUNNER):
    images = (Picture(np.asarray(load_photo(scene_name))) for scene_name in scene_names)
    return SIGLIP2.unpack(
        [runner.extract_signatures(image, [SIGLIP2])[SIGLIP2.key] for image in images]
    )


def embed_texts(*texts):
    return SIGLIP2.unpack(MODEL_RUNNER.embed_texts(texts))


def compute_min_cosine(unit_vectors, reference_vectors):
    """Return the lowest cosine between `unit_vectors` and the values of `reference_vectors`."""
    expected = np.array(list(reference_vectors.values()))
    return ((unit_vectors * expected).sum(1) / np.linalg.norm(expected, axis=1)).min()


@pytest.fixture(scope="module")
def photo_vectors():
    return embed_photos(*SCENE_NAMES)


@pytest.fixture(scope="module")
def vocabulary():
    return model_files.open_vocabulary(TEXT_MODEL, Settings())


@pytest.fixture
def offline_runner(tmp_path):
    """A runner with an empty cache, and with `tmp_path` as its model directory."""
    return OnnxModelRunner(Settings(cache=tmp_path / "cache", model_dir=tmp_path), thread_count=1)


def test_image_vectors_match_transformers(photo_vectors):
    assert tuple(REFERENCE["photos"]) == SCENE_NAMES
    assert compute_min_cosine(photo_vectors, REFERENCE["photos"]) > 0.997


def test_text_vectors_match_transformers():
    assert compute_min_cosine(embed_texts(*REFERENCE["texts"]), REFERENCE["texts"]) > 0.997


def test_token_ids_match_reference_tokenizer(vocabulary):
    expected = REFERENCE["token_ids"]
    assert {text: vocabulary.encode_text(text) for text in expected} == expected


@given(text=st.text(st.characters(exclude_categories=())) | st.just("<eos><pad>" * 50_000))
def test_encode_any_text_returns_one_end_token_followed_by_padding(vocabulary, text):
    token_ids = vocabulary.encode_text(text)
    assert len(token_ids) == 64
    end_index = token_ids.index(1)
    assert min(token_ids[:end_index], default=2) > 1
    assert not any(token_ids[end_index + 1 :])


def test_embed_texts_ignores_case_whitespace_underscores_and_unicode_form():
    texts = ["černý čaj", " ČERNÝ\n\tčaj ", "černý_čaj", unicodedata.normalize("NFD", "černý čaj")]
    assert len(set(MODEL_RUNNER.embed_texts(texts))) == 1


@pytest.mark.parametrize(
    "captions",
    [
        ("astronaut", "cat", "coffee", "rocket"),
        ("astronautka ve skafandru", "kočka", "šálek kávy", "raketa na startovací rampě"),
        ("астронавт в скафандре", "кошка", "чашка кофе", "ракета на стартовой площадке"),
    ],
    ids=["english", "czech", "russian"],
)
def test_captions_rank_and_label_their_own_photos(photo_vectors, captions):
    cosines = photo_vectors @ embed_texts(*captions).T
    assert cosines.argmax(0).tolist() == [0, 1, 2, 3]
    photo_indices, caption_indices = np.nonzero(siglip2.compute_word_confidences(cosines) >= 0.5)
    assert np.array_equal(photo_indices, caption_indices)
    # The Russian astronaut caption ranks its photo first, but is too weak to become a label.
    assert len(caption_indices) >= 3


def test_unrelated_texts_have_weak_cosines_and_assign_no_labels(photo_vectors):
    cosines = photo_vectors @ embed_texts("giraffe", "lyžař na sjezdovce", "велосипед", "<eos>").T
    assert cosines.max() < WEAK_MATCH_COSINE
    assert siglip2.compute_word_confidences(cosines).max() < 0.5
    assert 0.7 < np.median(siglip2.compute_text_distances(cosines)) < 1.3


def test_text_distance_is_positive_and_strictly_decreasing_in_cosine():
    distances = siglip2.compute_text_distances(np.linspace(-1, 1, 2001, dtype=np.float32))
    assert (np.diff(distances) < 0).all()
    assert distances.min() > 0


def test_text_distance_is_zero_for_match_and_one_for_unrelated_cosine():
    assert siglip2.compute_text_distances(np.array([0.17, 0.02])) == pytest.approx([0, 1], abs=0.02)


def test_word_confidences_assign_several_labels_or_none_per_image():
    cosines = np.array([[0.11, 0.08, 0.03], [0.15, 0.08, -1], [0.08, 0.07, 0.03]], np.float32)
    confidences = siglip2.compute_word_confidences(cosines)
    assert (confidences >= 0.5).sum(1).tolist() == [2, 1, 0]
    assert (np.diff(confidences) < 0).all()
    assert np.array_equal(siglip2.compute_word_confidences(cosines[2:]), confidences[2:])


def test_word_confidences_without_words_are_empty():
    assert siglip2.compute_word_confidences(np.empty((2, 0))).shape == (2, 0)


def test_sharpening_brings_downscaled_input_closer_to_original(monkeypatch):
    original = Image.fromarray(np.tile(load_photo("astronaut"), (2, 2, 1)))
    expected = siglip2.build_image_inputs(np.asarray(original))["patches"]
    downscaled = decode_content(encode_image(original, "PNG")).image.rgb
    sharpened_error = np.abs(siglip2.build_image_inputs(downscaled)["patches"] - expected).mean()
    monkeypatch.setattr(siglip2, "DECODER_MAX_SIDE", None)
    unsharpened_error = np.abs(siglip2.build_image_inputs(downscaled)["patches"] - expected).mean()
    assert sharpened_error < 0.8 * unsharpened_error


def test_decoder_max_side_equals_codec_working_side():
    assert siglip2.DECODER_MAX_SIDE == WORKING_SIDE_PIXELS


def test_rotated_int8_linear_with_outliers_stays_accurate():
    tokens = np.random.default_rng(0).normal(size=(1, 8, 256)).astype(np.float32)
    tokens[0, 0] *= 1000  # an outlier token
    tokens[0, 1:, 200] = 60  # an outlier channel
    tokens[0, 7] = 0
    weight = np.eye(256, dtype=np.float32)[:16] + np.eye(256, k=32, dtype=np.float32)[:16]
    graph = GraphBuilder({"tokens": [1, 8, 256]})
    output_name = graph.add_rotated_int8_linear("tokens", weight, np.ones(16, np.float32))
    output = InferenceSession(graph.serialize(output_name)).run(None, {"tokens": tokens})[0]
    assert np.abs(output - tokens @ weight.T - 1)[0, 1:].mean() < 0.06


def test_single_threaded_image_extraction_is_identical_and_loads_no_text_model(photo_vectors):
    runner = OnnxModelRunner(Settings(), thread_count=1)
    runner.prepare_models([SIGLIP2], load=False)
    assert np.array_equal(embed_photos(SCENE_NAMES[-1], runner=runner)[0], photo_vectors[-1])
    assert list(runner._sessions) == [IMAGE_MODEL]


def test_cached_models_load_without_published_files(tmp_path):
    MODEL_RUNNER.prepare_models([SIGLIP2], load=False)
    runner = OnnxModelRunner(Settings(model_dir=tmp_path), thread_count=1)
    runner.prepare_models([SIGLIP2], load=True)
    assert set(runner._sessions) == {IMAGE_MODEL, TEXT_MODEL}
    assert runner.embed_texts(["cat"]) == MODEL_RUNNER.embed_texts(["cat"])


def test_inaccurate_int8_text_graph_falls_back_to_float(tmp_path, monkeypatch):
    monkeypatch.setattr(model_files, "_Weights", lambda *_: {})  # avoids hashing 1.5 GB

    def build_inaccurate_graph(weights, int8):
        graph = GraphBuilder({"tokens": [1, 64, 768]})
        return graph.serialize(graph.add_node("Relu" if int8 else "Identity", "tokens"))

    vocabulary_path = model_files.ensure_vocabulary_file(TEXT_MODEL, Settings())
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / vocabulary_path.name).symlink_to(vocabulary_path)
    model = replace(TEXT_MODEL, build_graph=build_inaccurate_graph)
    graph_path = model_files.ensure_graph_file(model, Settings(cache=tmp_path), int8=True)
    assert graph_path.read_bytes() == build_inaccurate_graph({}, int8=False)


def test_model_directory_without_tokenizer_raises_error_with_alternative(offline_runner):
    with pytest.raises(Unavailable, match=r"no tokenizer\.json .* leave out `--with text`"):
        offline_runner.prepare_models([SIGLIP2], load=False)


def test_model_directory_with_wrong_tokenizer_raises_error_with_revision(tmp_path, offline_runner):
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(Unavailable, match=f"tokenizer.json is not revision {IMAGE_MODEL.revision}"):
        offline_runner.embed_texts(["cat"])


def test_model_directory_without_weights_raises_error_with_alternative(offline_runner):
    with pytest.raises(Unavailable, match=r"no model\.safetensors .* leave out `--with text`"):
        offline_runner.get_session(IMAGE_MODEL)
