"""Our TF-IDF, ridge regression and logistic regression, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_ridge import KernelRidge as ReferenceRidge
from sklearn.linear_model import LogisticRegression

from langchain_sala.prediction.fitted import calibration, ridge
from langchain_sala.prediction.fitted.targets import TargetMatrix
from langchain_sala.prediction.fitted.tfidf import TfidfIndex
from langchain_sala.utils.arrays import RaggedArray


@pytest.fixture(params=range(3))
def generator(request):
    return np.random.default_rng(request.param)


def test_tfidf_cosines_equal_those_of_scikit_learns_idf(generator):
    # The densities span both layouts of `SparseRows`.
    presence = generator.random((120, 60)) < np.linspace(0.03, 0.6, 60)
    presence[0] = True
    index = TfidfIndex.fit([row.nonzero()[0] for row in presence], outline_weight=1)
    vectors = presence * np.sqrt(TfidfTransformer().fit(presence).idf_)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    actual = [index.compute_cosines(row.nonzero()[0]) for row in presence]
    np.testing.assert_allclose(actual, vectors @ vectors.T, atol=1e-5)


def test_target_sums_equal_a_dense_product(generator):
    # The densities span both layouts, and each fragment has a duplicate.
    presence = (generator.random((50, 30)) < np.linspace(0, 0.6, 30)).repeat(2, axis=1)
    targets = RaggedArray.from_rows([row.nonzero()[0] for row in presence], np.int32)
    weights = generator.normal(size=50)
    actual = TargetMatrix(targets, 60).sum_weights(weights)
    np.testing.assert_allclose(actual, weights @ presence, atol=1e-9)


def predict_with_reference(kernel, targets, kernel_row):
    reference = ReferenceRidge(alpha=ridge.L2_PENALTY, kernel="precomputed")
    return reference.fit(kernel + ridge.INTERCEPT, targets).predict([kernel_row + ridge.INTERCEPT])[
        0
    ]


def test_ridge_predictions_equal_scikit_learns_also_when_held_out(generator):
    points, targets = generator.normal(size=(31, 8)), generator.random((31, 5))
    kernel = points @ points.T
    expected = predict_with_reference(kernel[1:, 1:], targets[1:], kernel[0, 1:])
    weights = ridge.KernelRidge.fit(kernel[1:, 1:]).compute_weights(kernel[0, 1:])
    held_out_weights = ridge.KernelRidge.fit(kernel).compute_held_out_weights(0)
    np.testing.assert_allclose(weights @ targets[1:], expected, atol=1e-6)
    np.testing.assert_allclose(held_out_weights @ targets, expected, atol=1e-6)


def test_calibrated_probabilities_equal_scikit_learns(generator):
    features = generator.normal(size=(4, 2000))
    labels = (np.array([2, -1, 0.5, 0]) @ features > generator.logistic(size=2000)).astype(float)
    coefficients = calibration.fit_coefficients(features, labels, np.zeros(4))
    reference = LogisticRegression(alpha=calibration.L2_PENALTY, fit_intercept=False)
    expected = reference.fit(features.T, labels).predict_proba(features.T)[:, 1]
    actual = calibration.compute_probabilities(coefficients @ features)
    np.testing.assert_allclose(actual, expected, atol=0.01)
