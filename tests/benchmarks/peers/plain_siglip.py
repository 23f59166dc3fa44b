"""Baseline: embed a directory's JPEGs with Pillow and SigLIP 2 in transformers.

Usage: python plain_siglip.py IMAGE_DIRECTORY [OUTPUT.npy]
"""

import sys
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import AutoImageProcessor, SiglipVisionModel

MODEL_NAME = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
BATCH_SIZE = 8

image_paths = sorted(Path(sys.argv[1]).rglob("*.jpg"))
processor = AutoImageProcessor.from_pretrained(MODEL_NAME, revision=REVISION)
model = SiglipVisionModel.from_pretrained(MODEL_NAME, revision=REVISION).eval()
vectors = []
with torch.inference_mode():
    for batch_paths in batched(image_paths, BATCH_SIZE):
        images = [Image.open(path).convert("RGB") for path in batch_paths]
        vectors.append(model(**processor(images, return_tensors="pt")).pooler_output.numpy())
if len(sys.argv) > 2:
    np.save(sys.argv[2], np.concatenate(vectors))
