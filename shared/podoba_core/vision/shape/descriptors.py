"""The list of all shape descriptors."""

from podoba_core.vision.shape.affine_moments import AFFINE_MOMENTS
from podoba_core.vision.shape.anchoring import ANCHORING
from podoba_core.vision.shape.bas import BAS
from podoba_core.vision.shape.contour_saliences import CONTOUR_SALIENCES
from podoba_core.vision.shape.contour_views import CONTOUR_VIEWS
from podoba_core.vision.shape.css import CSS
from podoba_core.vision.shape.curvature_points import CURVATURE_POINTS
from podoba_core.vision.shape.curvature_tokens import CURVATURE_TOKENS
from podoba_core.vision.shape.dce import DCE
from podoba_core.vision.shape.fourier import FOURIER
from podoba_core.vision.shape.hu import HU
from podoba_core.vision.shape.idsc import IDSC
from podoba_core.vision.shape.inflection_segments import INFLECTION_SEGMENTS
from podoba_core.vision.shape.segment_saliences import SEGMENT_SALIENCES
from podoba_core.vision.shape.shape_context import SHAPE_CONTEXT
from podoba_core.vision.shape.shape_stats import SHAPE_STATS
from podoba_core.vision.shape.silhouette import SILHOUETTE
from podoba_core.vision.shape.tensor_scale_zones import TENSOR_SCALE_ZONES
from podoba_core.vision.shape.vector import SHAPE_VECTOR
from podoba_core.vision.shape.warp import WARP
from podoba_core.vision.shape.zernike import ZERNIKE

SHAPE_DESCRIPTORS = (
    SILHOUETTE,
    SHAPE_VECTOR,
    AFFINE_MOMENTS,
    ANCHORING,
    BAS,
    CONTOUR_SALIENCES,
    CONTOUR_VIEWS,
    CSS,
    CURVATURE_POINTS,
    CURVATURE_TOKENS,
    DCE,
    FOURIER,
    HU,
    IDSC,
    INFLECTION_SEGMENTS,
    SEGMENT_SALIENCES,
    SHAPE_CONTEXT,
    SHAPE_STATS,
    TENSOR_SCALE_ZONES,
    WARP,
    ZERNIKE,
)
