"""What users would write instead: Pillow, then DINOv2 in transformers, in batches of 8."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, AutoModel

MODEL_NAME = "facebook/dinov2-small"
paths = sorted(Path(sys.argv[1]).rglob("*.jpg"))
processor = AutoImageProcessor.from_pretrained(MODEL_NAME)
model = AutoModel.from_pretrained(MODEL_NAME).eval()
vectors = []
with torch.inference_mode():
    for start in range(0, len(paths), 8):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + 8]]
        vectors.append(model(**processor(images, return_tensors="pt")).pooler_output.numpy())
if len(sys.argv) > 2:
    np.save(sys.argv[2], np.concatenate(vectors))
