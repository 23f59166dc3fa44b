"""Retrieval metrics, relevance judgments, and the learning of descriptor weights."""

import numpy as np
import pytest
import pytrec_eval

from podoba.client.tables.judgments import JudgmentFiles
from podoba_core.contracts.api.images import ImageInfo
from podoba_core.contracts.errors import Invalid
from podoba_core.vision.ranking import forward_selection, retrieval_metrics
from podoba_core.vision.ranking.judgments import merge_judgments


@pytest.mark.parametrize("relevant_count", [1, 2, 7, 10, 25])
@pytest.mark.parametrize("result_count", [12, 60])
def test_retrieval_metrics_match_trec_eval(relevant_count, result_count):
    ground_truth = np.random.default_rng(relevant_count).permutation(60) < relevant_count
    qrels = {"q": {f"d{n}": int(grade) for n, grade in enumerate(ground_truth)}}
    run = {"q": {f"d{n}": -float(n) for n in range(result_count)}}
    metric_names = {"map", "P.5,20", "recall.5,20", "iprec_at_recall", "set_F"}
    reference = pytrec_eval.RelevanceEvaluator(qrels, metric_names).evaluate(run)["q"]
    is_relevant = ground_truth[:result_count]
    curve = retrieval_metrics.compute_interpolated_precision(is_relevant, relevant_count)
    assert reference == pytest.approx(
        {
            "map": retrieval_metrics.compute_average_precision(is_relevant, relevant_count),
            "set_F": retrieval_metrics.compute_f1_at_k(is_relevant, relevant_count, result_count),
            **{f"P_{k}": retrieval_metrics.compute_precision_at_k(is_relevant, k) for k in (5, 20)},
            **{
                f"recall_{k}": retrieval_metrics.compute_recall_at_k(is_relevant, relevant_count, k)
                for k in (5, 20)
            },
            **{f"iprec_at_recall_{n / 10:.2f}": value for n, value in enumerate(curve)},
        }
    )


def test_nmrr_penalizes_relevant_image_beyond_window():
    # The window is 6, so the image at rank 7 counts as 7.5.
    nmrr = retrieval_metrics.compute_nmrr(np.array([1, 0, 1, 0, 0, 0, 1]), 3, 3)
    assert nmrr == pytest.approx(1 / 3)


def test_nmrr_of_perfect_ranking_is_zero():
    assert retrieval_metrics.compute_nmrr(np.array([1, 1, 0]), 2, 50) == 0


def test_nmrr_of_empty_ranking_is_one():
    assert retrieval_metrics.compute_nmrr(np.array([], bool), 2, 50) == 1


@pytest.mark.parametrize(
    ("merge", "expected_ids", "expected_strong_ids"),
    [("and", "a", ""), ("vote", "ab", "a"), ("or", "abcd", "abc")],
)
def test_merge_judgments_applies_rule_and_minimum_grade(merge, expected_ids, expected_strong_ids):
    assessors = [
        {"q": {"a": 2, "b": 2, "c": 2}},
        {"q": {"a": 2, "b": 1, "c": 0}},
        {"q": {"a": 1, "d": 1}},
        {"r": {"a": 2}},
    ]
    assert merge_judgments(assessors, merge, strong=False) == {"q": set(expected_ids), "r": {"a"}}
    assert merge_judgments(assessors, merge, strong=True) == {
        "q": set(expected_strong_ids),
        "r": {"a"},
    }


def test_merge_judgments_with_tied_vote_is_irrelevant():
    assert merge_judgments([{"q": {"a": 2}}, {"q": {"a": 0}}], "vote", strong=False) == {"q": set()}


SOURCES_BY_ID = {
    "q": "/p/one/q.jpg",
    "a": "/p/one/kočka.jpg",
    "b": "/p/two/7.png",
    "c": "/p/x y.jpg",
}


def read_judgment_files(tmp_path, *contents):
    """Write each of `contents` to a file, and return the grades and failures read from them."""
    paths = [tmp_path / f"{index}.txt" for index in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    images = [ImageInfo(id=image_id, source=source) for image_id, source in SOURCES_BY_ID.items()]
    return JudgmentFiles(paths).resolve_grades(images)


@pytest.mark.parametrize(
    "content",
    [
        "q.jpg 0 kočka.jpg 3\nq.jpg 0 7.png 1\nq.jpg 0 c -1\n",
        "# by Ann\r\nq\tQ0\ta\t2\r\n\r\none/q  0 7 1\r\nq 0 c 0",
        "query,image,relevance\nq.jpg,kočka.jpg,yes\nq.jpg,7.png,Partly\nq.jpg,x y.jpg,FALSE\n",
        "\ufeffTitle\n\nGrade;File;Query\n1E+00;a;q\n0,5;two\\7.png;q\n;;\n0;x\xa0y.jpg;q\n",
        "query,image,relevance,judge\nq,a,2,Zoë\nq,b,1,zoe\u0308.\nq,c,0,ZOË\n",
    ],
)
def test_judgment_file_in_any_supported_format_gives_same_grades(tmp_path, content):
    assert read_judgment_files(tmp_path, content) == ([{"q": {"a": 2, "b": 1, "c": 0}}], [])


def test_judgment_files_split_assessors_by_file_and_name_on_one_scale(tmp_path):
    table = "query,image,relevance,assessor\nq,a,2,Ann\nq,a,0,Bob\nq,z.jpg,2,Bob\n"
    grades, (failure,) = read_judgment_files(tmp_path, "q 0 a 1\n", table)
    assert grades == [{"q": {"a": 1}}, {"q": {"a": 2}}, {"q": {"a": 0}}]
    assert (failure.source, failure.error) == ("z.jpg", "in 1.txt, but no such image is indexed")


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "holds no judgements"),
        ("query,image\nq,a\n", "'image' and 'relevance'; nor is it TREC qrels: line 1"),
        ("q 0 a 1\nq 0 x y.jpg 1\n", "line 2 is not QUERY 0 IMAGE GRADE"),
        ("query,image,relevance\nq,a,nan\n", "line 2 .* has the relevance 'nan'"),
        ("query,image,relevance\nq,a,1\n,b,1\n", "line 3 .* has no query"),
        ("query,image,relevance,who\nq,a,1,Ann\nq,a,0,Bob\n", "line 3 .* column 'assessor'"),
        ("401 0 FT-1 1\n", "no judgement fits the images: 401"),
        ("q 0 a 1\n".encode("utf-16-le"), "UTF-8"),
    ],
)
def test_invalid_judgment_file_raises_error_with_cause(tmp_path, content, expected_message):
    with pytest.raises(Invalid, match=expected_message):
        read_judgment_files(tmp_path, content)


CLASSES = np.arange(80) % 4
RELEVANCE_MATRIX = (CLASSES[:, None] == CLASSES) & ~np.eye(80, dtype=bool)


def build_examples(empty_descriptors=()):
    """Build 80 examples, 60 of which have no signature for `empty_descriptors`.

    `color` and `grain` each determine one bit of the class; `grain` has a tenth of the scale.
    """
    noise = np.random.default_rng(0).normal(size=(3, 80))
    values = {
        "noise": noise[0],
        "color": CLASSES % 2 + 0.1 * noise[1],
        "grain": (CLASSES // 2 + 0.1 * noise[2]) / 10,
    }
    return forward_selection.TuningExamples(
        {
            name: np.abs(column[:, None] - column).astype(np.float32)
            for name, column in values.items()
        },
        {name: (np.arange(80) < 60) & (name in empty_descriptors) for name in values},
        RELEVANCE_MATRIX,
    )


def test_batch_average_precisions_match_single_query_metric():
    distances = build_examples().distances["color"]
    expected = [
        retrieval_metrics.compute_average_precision(is_relevant[np.argsort(row)], is_relevant.sum())
        for row, is_relevant in zip(distances, RELEVANCE_MATRIX, strict=True)
    ]
    precisions = forward_selection.compute_average_precisions(distances, RELEVANCE_MATRIX)
    assert precisions == pytest.approx(expected, abs=1e-3)


def test_batch_average_precision_ranks_tied_relevant_image_last():
    distances, is_relevant = np.zeros((1, 2)), np.array([[True, False]])
    assert forward_selection.compute_average_precisions(distances, is_relevant) == 0.5


def test_learn_weights_combines_informative_descriptors_and_omits_noise():
    weights = forward_selection.learn_weights(build_examples())
    assert list(weights) == ["grain", "color"]
    assert sum(weights.values()) == pytest.approx(1)
    assert forward_selection.estimate_mean_average_precision(build_examples(), weights) > 0.99
    assert (
        forward_selection.estimate_mean_average_precision(
            build_examples(), weights, diffusion_depth=30
        )
        > 0.99
    )


def test_learn_weights_stops_adding_descriptors_at_budget():
    weights = forward_selection.learn_weights(build_examples(), lambda proposal: len(proposal) < 2)
    assert len(weights) == 1


def test_learn_weights_skips_descriptor_over_budget():
    weights = forward_selection.learn_weights(
        build_examples(), lambda proposal: "grain" not in proposal
    )
    assert "grain" not in weights


def test_learn_weights_with_all_descriptors_over_budget_is_empty():
    assert forward_selection.learn_weights(build_examples(), lambda _: False) == {}


def test_learn_weights_skips_descriptor_with_mostly_empty_signatures():
    assert "grain" not in forward_selection.learn_weights(
        build_examples(empty_descriptors=["grain"])
    )


def test_balanced_sample_of_skewed_classes_has_equal_counts():
    classes = np.array([0] * 500 + [1] * 30 + [2] * 4)
    indices = forward_selection.sample_balanced_indices(classes, 40)
    assert np.bincount(classes[indices]).tolist() == [18, 18, 4]


def test_balanced_sample_of_small_classes_keeps_classes_whole():
    classes = np.arange(400) // 4
    indices = forward_selection.sample_balanced_indices(classes, 40)
    assert set(np.bincount(classes[indices])) == {0, 4}


def test_assign_folds_splits_each_class_evenly():
    folds = forward_selection.assign_folds(RELEVANCE_MATRIX, 5)
    for class_index in range(4):
        assert np.bincount(folds[class_index == CLASSES]).tolist() == [4] * 5


def test_paired_gain_margin_uses_student_t_distribution():
    gain, margin = forward_selection.compute_paired_gain(np.array([0.5, 0.7, 0.9]), np.full(3, 0.5))
    assert (gain, margin) == pytest.approx((0.2, 4.3027 * 0.2 / 3**0.5), abs=1e-4)
