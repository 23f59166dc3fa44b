"""Baseline: time OpenCV contrib's shape context distance, with its default parameters.

Usage: python plain_shape_context.py OUTLINES.npy

The file has (n, point count, 2) outlines. Each is compared with the next one, and the median CPU
milliseconds per pair are printed.
"""

import sys
import time
from itertools import pairwise

import cv2
import numpy as np

cv2.setNumThreads(1)
extractor = cv2.createShapeContextDistanceExtractor()
outlines = np.load(sys.argv[1]).astype(np.float32)[:, :, None]
durations = []
for outline, next_outline in pairwise(outlines):
    start_time = time.process_time()
    extractor.computeDistance(outline, next_outline)
    durations.append(time.process_time() - start_time)
print(f"{np.median(durations) * 1000:.3f}")
