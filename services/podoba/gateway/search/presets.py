"""The built-in search plans. docs/benchmarks.md describes how their weights were fitted."""

from podoba_core.contracts.api.plans import Plan, Stage

_COLOR_AND_LAYOUT_WEIGHTS: dict[str, float] = {"fuzzy-lab": 2, "bic": 1, "gist": 4}
_DINOV2_RETRIEVAL = Stage(op="retrieve", using={"dinov2": 1}, keep=300)
_STANDARD_RERANK_WEIGHTS: dict[str, float] = {"dinov2": 20, "fuzzy-lab": 3, "manifold": 23}
_FAST_STAGES = [
    Stage(op="retrieve", using=_COLOR_AND_LAYOUT_WEIGHTS, keep=300),
    Stage(op="rerank", using={"manifold": 1, "previous": 1}, keep=200),
]
_BOX_STAGES = [
    Stage(op="retrieve", using={"dinov2-parts": 1}, keep=200),
    Stage(op="rerank", using={"dinov2-parts": 1}, keep=60),
    Stage(op="rerank", using={"previous": 2, "windows": 1}, keep=60),
]

# A sketch search uses `shape` for silhouettes, and one of the others for photos.
SKETCH_PLAN_NAMES = ("shape", "sketch", "color-sketch")

PRESET_PLANS = {
    "standard": Plan(
        summary="What the image shows, then its colours and its neighbours",
        stages=[
            _DINOV2_RETRIEVAL,
            Stage(op="rerank", using=_STANDARD_RERANK_WEIGHTS, keep=200),
        ],
    ),
    "fast": Plan(
        summary="Colour and layout, with no neural network",
        stages=_FAST_STAGES,
    ),
    "classic": Plan(
        summary="Visual words and layout: the best with no neural network",
        stages=[
            Stage(op="retrieve", using={"visual-words": 2, "gist": 1}, keep=400),
            Stage(op="rerank", using={"joint-manifold": 2, "manifold": 1}, keep=400),
        ],
    ),
    "color": Plan(
        summary="Colours and how they lie",
        stages=[
            Stage(
                op="retrieve",
                using={"fuzzy-lab": 1, "color-histogram": 1, "color-structure": 1},
                keep=300,
            ),
            Stage(op="rerank", using={"manifold": 1, "previous": 1}, keep=200),
        ],
    ),
    "texture": Plan(
        summary="The grain of a surface, however it is turned",
        stages=[
            Stage(op="retrieve", using={"steerable-pyramid": 1, "lbp": 1}, keep=200),
            Stage(op="rerank", using={"joint-manifold": 1}, keep=200),
        ],
    ),
    "auto": Plan(
        summary="A plan for the query's kind: graphic, texture or photo",
        by_kind={
            "graphic": ["shape", "color", "standard"],
            "texture": ["texture", "standard"],
            "photo": ["standard", "classic"],
        },
        stages=_FAST_STAGES,
    ),
    "palette": Plan(
        summary="The main colours and their shares",
        stages=[
            Stage(op="retrieve", using={"palette": 1}, keep=500),
            Stage(op="rerank", using={"palette": 1}, keep=500),
        ],
    ),
    "nearest": Plan(
        summary="DINOv2's nearest neighbours, with no re-ranking",
        stages=[_DINOV2_RETRIEVAL],
    ),
    "verified": Plan(
        summary="The very same object or scene first, by its keypoints",
        stages=[
            _DINOV2_RETRIEVAL,
            Stage(op="rerank", using=_STANDARD_RERANK_WEIGHTS, keep=30),
            Stage(op="rerank", using={"keypoints": 1, "previous": 2}, keep=30),
        ],
    ),
    "regions": Plan(
        summary="SIMPLIcity: colour and layout first, then integrated region matching",
        stages=[
            Stage(op="retrieve", using=_COLOR_AND_LAYOUT_WEIGHTS, keep=500),
            Stage(op="rerank", using={"regions-irm": 1}, keep=500),
        ],
    ),
    "chosen-regions": Plan(
        summary="Blobworld: images that have the chosen regions",
        stages=[
            Stage(op="retrieve", using={"regions": 1}, keep=1000),
            Stage(op="rerank", using={"chosen-regions": 1}, keep=1000, optional=False),
        ],
    ),
    "box": Plan(summary="The thing in a box, wherever it is in the picture", stages=_BOX_STAGES),
    "foreground": Plan(
        summary="The same, with the subject cut out of a rough box",
        foreground=True,
        stages=_BOX_STAGES,
    ),
    "windows": Plan(
        summary="The thing in a box, with no neural network",
        stages=[
            Stage(op="retrieve", using={"fuzzy-lab": 1}, keep=100),
            Stage(op="rerank", using={"previous": 1, "windows": 1}, keep=100),
        ],
    ),
    "arrangement": Plan(
        summary="Coloured regions that lie towards each other as the query's do",
        stages=[
            Stage(op="retrieve", using={"relations": 1}, keep=300),
            Stage(op="rerank", using={"relations": 1, "previous": 1}, keep=300),
        ],
    ),
    "shape": Plan(
        summary="The outline of a logo, an icon or an object on a plain ground",
        stages=[
            Stage(op="retrieve", using={"shape-vector": 1}, keep=400),
            Stage(op="rerank", using={"joint-manifold": 1}, keep=60),
            Stage(
                op="rerank",
                using={"shape-vector": 2, "contour-views": 1, "joint-manifold": 30, "previous": 30},
                keep=60,
            ),
        ],
    ),
    "sketch": Plan(
        summary="Contours that run as a line drawing's do",
        stages=[
            Stage(op="retrieve", using={"edges": 1}, keep=300),
            Stage(op="rerank", using={"edges": 1}, keep=300),
        ],
    ),
    "color-sketch": Plan(
        summary="Colours that lie as a painting's blobs do",
        stages=[
            Stage(op="retrieve", using={"color-blobs": 1}, keep=300),
            Stage(op="rerank", using={"color-blobs": 1}, keep=300),
        ],
    ),
    "text": Plan(
        summary="SigLIP 2's nearest neighbours, of an image or of words",
        stages=[Stage(op="retrieve", using={"siglip2": 1}, keep=300)],
    ),
}
