"""Print the DINOv2 vectors that transformers computes, as the content of tests/data/dinov2.json.

Usage: python reference_vectors.py IMAGE_DIRECTORY

Each NAME.png in the directory is `tests.support.images.load_photo(NAME)`, resized as in
`podoba_core.vision.learned.dinov2.build_inputs`.
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

MODEL_NAME = "facebook/dinov2-small"
processor = AutoImageProcessor.from_pretrained(MODEL_NAME, do_resize=False, do_center_crop=False)
model = AutoModel.from_pretrained(MODEL_NAME).eval()
vectors = {}
with torch.inference_mode():
    for path in sorted(Path(sys.argv[1]).glob("*.png")):
        vector = model(**processor(Image.open(path), return_tensors="pt")).pooler_output[0]
        vectors[path.stem] = [round(value, 3) for value in vector.tolist()]
print(json.dumps(vectors, separators=(",", ":")))
