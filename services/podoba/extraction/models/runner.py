"""Model inference with ONNX Runtime. Sessions are created on first use, and so after a fork."""

import logging
import sys
import threading
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from podoba.extraction.models.model_files import (
    ensure_graph_file,
    ensure_vocabulary_file,
    open_vocabulary,
)
from podoba_core.contracts.base import Box
from podoba_core.pipeline.query_extraction import extract_packed_signatures
from podoba_core.runtime.settings import Settings
from podoba_core.vision.arrays import Array
from podoba_core.vision.descriptor import Descriptor
from podoba_core.vision.image import Picture
from podoba_core.vision.learned import siglip2
from podoba_core.vision.learned.siglip2_vocabulary import Vocabulary
from podoba_core.vision.model import ModelSpec

log = logging.getLogger(__name__)

GPU_PROVIDERS = ("CUDAExecutionProvider", "MIGraphXExecutionProvider", "DmlExecutionProvider")


class OnnxModelRunner:
    """Runs models, and caches one inference session for each.

    `thread_count` is the number of threads per inference. Bulk work is faster with one
    single-threaded inference on each core.
    """

    def __init__(self, settings: Settings, thread_count: int) -> None:
        self._settings = settings
        self._thread_count = thread_count
        self._sessions: dict[ModelSpec, Any] = {}
        self._lock = threading.Lock()

    def _list_gpu_providers(self) -> list[str]:
        import onnxruntime

        if self._settings.device == "cpu":
            return []
        return [
            provider
            for provider in onnxruntime.get_available_providers()
            if provider in GPU_PROVIDERS
        ]

    def _create_session(self, path: Path, providers: list[str]) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._thread_count
        # A spinning thread would occupy a core during the rest of the query.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # ONNX Runtime's own fallback prints to stdout, which would corrupt JSON output.
        all_providers = [*providers, "CPUExecutionProvider"]
        return onnxruntime.InferenceSession(path, options, all_providers, enable_fallback=False)

    def _load_model(self, model: ModelSpec) -> Any:
        """Create a session on a GPU if one is usable, or else on the CPU."""
        if providers := self._list_gpu_providers():
            import onnxruntime

            with redirect_stdout(sys.stderr):
                onnxruntime.preload_dlls()
            with suppress(RuntimeError):  # the GPU package is installed, but there is no GPU
                session = self._create_session(
                    ensure_graph_file(model, self._settings, int8=False), providers
                )
                if session.get_providers()[0] in providers:
                    return session
            log.warning("%s cannot be used; the model runs on the CPU", providers[0])
        return self._create_session(ensure_graph_file(model, self._settings, int8=True), [])

    def get_session(self, model: ModelSpec) -> Any:
        """Return the model's `InferenceSession`, creating it on first use."""
        if model not in self._sessions:  # a loaded model is returned without taking the lock
            with self._lock:
                if model not in self._sessions:
                    self._sessions[model] = self._load_model(model)
        return self._sessions[model]

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return open_vocabulary(siglip2.TEXT_MODEL, self._settings)

    def prepare_models(self, descriptors: Iterable[Descriptor], load: bool) -> None:
        """Build the cached files that `descriptors` need, and with `load`, their sessions too.

        Afterward, inference needs neither the network nor the publisher's files.
        """
        image_models = [descriptor.model for descriptor in descriptors if descriptor.model]
        text_models = [model.text_model for model in image_models if model.text_model]
        for model in text_models:
            ensure_vocabulary_file(model, self._settings)
        for model in (*image_models, *text_models):
            if load:
                self.get_session(model)
            else:
                ensure_graph_file(model, self._settings, int8=not self._list_gpu_providers())

    def run_model(self, model: ModelSpec, model_input: Array) -> list[Array]:
        """Return the model's outputs for one image, or for one text's token embeddings."""
        return list(self.get_session(model).run(None, model.build_inputs(model_input)))

    def extract_signatures(
        self, image: Picture, descriptors: Iterable[Descriptor], box: Box | None = None
    ) -> dict[str, bytes]:
        """Return the packed signatures of `image`, or of `box` within it, by descriptor key."""
        return extract_packed_signatures(replace(image, run_model=self.run_model), descriptors, box)

    def _embed_text(self, text: str) -> bytes:
        prompt_tokens = map(self._vocabulary.embed_tokens, siglip2.build_prompts(text))
        outputs = [self.run_model(siglip2.TEXT_MODEL, tokens)[0] for tokens in prompt_tokens]
        return siglip2.SIGLIP2.pack(siglip2.build_text_signature(outputs))

    def embed_texts(self, texts: Sequence[str]) -> list[bytes]:
        """Return each text's embedding, packed like a `siglip2` signature."""
        return [self._embed_text(text) for text in texts]
