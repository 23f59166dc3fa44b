"""Tests of building, caching and running the ONNX graph of DINOv2."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from onnxruntime import InferenceSession, SessionOptions

from podoba.extraction.models import model_files
from podoba.extraction.models.runner import OnnxModelRunner
from podoba_core.contracts.errors import Unavailable
from podoba_core.runtime.settings import Settings
from podoba_core.vision.learned.dinov2 import DINOV2_MODEL
from tests.support.images import load_photo

# Computed with `transformers` by tests/benchmarks/peers/reference_vectors.py.
REFERENCE_VECTORS = json.loads((Path(__file__).parents[1] / "data/dinov2.json").read_text())


def compute_min_reference_cosine(graph_path):
    """Return the lowest cosine between the graph's class tokens and `REFERENCE_VECTORS`."""
    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(graph_path, options)
    cosines = []
    for scene_name, expected in REFERENCE_VECTORS.items():
        inputs = DINOV2_MODEL.build_inputs(np.asarray(load_photo(scene_name)))
        vector = session.run(None, inputs)[0].ravel()
        cosines.append(vector @ expected / np.linalg.norm(vector) / np.linalg.norm(expected))
    return min(cosines)


@pytest.fixture
def offline_settings(tmp_path):
    """Settings with an empty cache, and with `tmp_path` as the model directory."""
    return Settings(cache=tmp_path / "cache", model_dir=tmp_path)


@pytest.mark.parametrize(("int8", "min_cosine"), [(False, 0.9999), (True, 0.985)])
def test_graph_output_matches_transformers(int8, min_cosine):
    graph_path = model_files.ensure_graph_file(DINOV2_MODEL, Settings(), int8)
    assert compute_min_reference_cosine(graph_path) > min_cosine


def test_inaccurate_int8_graph_falls_back_to_float(tmp_path):
    float_graph = model_files.ensure_graph_file(DINOV2_MODEL, Settings(), int8=False).read_bytes()

    def build_inaccurate_graph(weights, int8):
        if not int8:
            return float_graph
        clipped_weights = {
            tensor_name: tensor.clip(-0.02, 0.02) if "fc2.weight" in tensor_name else tensor
            for tensor_name, tensor in weights.items()
        }
        return DINOV2_MODEL.build_graph(clipped_weights, int8)

    model = replace(DINOV2_MODEL, build_graph=build_inaccurate_graph)
    graph_path = model_files.ensure_graph_file(model, Settings(cache=tmp_path), int8=True)
    assert graph_path.read_bytes() == float_graph


def test_output_does_not_depend_on_thread_count_or_earlier_images():
    new_runner = OnnxModelRunner(Settings(), thread_count=1)
    used_runner = OnnxModelRunner(Settings(), thread_count=2)
    used_runner.run_model(DINOV2_MODEL, np.asarray(load_photo("rocket")))
    rgb = np.asarray(load_photo())
    expected = new_runner.run_model(DINOV2_MODEL, rgb)[0]
    assert np.array_equal(used_runner.run_model(DINOV2_MODEL, rgb)[0], expected)


def test_model_directory_without_weights_raises_error_with_alternative(offline_settings):
    with pytest.raises(Unavailable, match="--profile fast"):
        model_files.ensure_graph_file(DINOV2_MODEL, offline_settings, int8=False)


def test_model_directory_with_wrong_weights_raises_error_with_revision(tmp_path, offline_settings):
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    with pytest.raises(Unavailable, match=f"not revision {DINOV2_MODEL.revision}"):
        model_files.ensure_graph_file(DINOV2_MODEL, offline_settings, int8=False)


def test_model_directory_prefers_weights_in_model_subdirectory(tmp_path, offline_settings):
    (tmp_path / "model.safetensors").write_bytes(b"other weights")
    (tmp_path / "dinov2-small").mkdir()
    weights_path = model_files._download_from_hub(DINOV2_MODEL)
    (tmp_path / "dinov2-small/model.safetensors").symlink_to(weights_path)
    graph_path = model_files.ensure_graph_file(DINOV2_MODEL, offline_settings, int8=False)
    assert compute_min_reference_cosine(graph_path) > 0.9999
