"""Print transformers' SigLIP 2 vectors and token ids, as the content of tests/data/siglip2.json.

Usage: python siglip_vectors.py IMAGE_DIRECTORY

Each NAME.png in the directory is `tests.support.images.load_photo(NAME)`, without resizing.
"""

import json
import sys
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

MODEL_NAME = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
EMBEDDING_TEXTS = [
    "A rocket on its launch pad",
    "Šálek kávy na dřevěném stole",
    "Полосатая КОШКА смотрит в камеру",
    "an astronaut in an orange suit smiles beside a flag, " * 8,
]
TOKENIZER_TEXTS = [
    "",
    "Příliš žluťoučký kůň úpěl ďábelské ódy",
    "Съешь же ещё этих мягких французских булок",
    "猫が寝ている 🐘 \U00013000 \x00",
    "قطة نائمة, İstanbul, Straße",
    "IMG_2019-07-04.jpg (aaaaaaa!!!!!)",
]
processor = AutoProcessor.from_pretrained(MODEL_NAME, revision=REVISION)
model = AutoModel.from_pretrained(MODEL_NAME, revision=REVISION).eval()


def tokenize_text(text):
    """Return the padded token ids of `text` in lowercase.

    The model was trained on lowercase text, but this checkpoint's tokenizer preserves case.
    """
    options = {"padding": "max_length", "truncation": True, "max_length": 64}
    return processor.tokenizer(text.lower(), **options).input_ids


def round_embedding(output):
    """Return the pooled vector of a model's output for one input, rounded to three decimals."""
    return [round(value, 3) for value in output.pooler_output[0].tolist()]


with torch.inference_mode():
    photo_vectors = {
        path.stem: round_embedding(
            model.vision_model(**processor.image_processor(Image.open(path), return_tensors="pt"))
        )
        for path in sorted(Path(sys.argv[1]).glob("*.png"))
    }
    text_vectors = {
        text: round_embedding(model.text_model(torch.tensor([tokenize_text(text)])))
        for text in EMBEDDING_TEXTS
    }
token_ids = {text: tokenize_text(text) for text in EMBEDDING_TEXTS + TOKENIZER_TEXTS}
reference = {"photos": photo_vectors, "texts": text_vectors, "token_ids": token_ids}
print(json.dumps(reference, separators=(",", ":")))
