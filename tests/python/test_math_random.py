"""The random operators draw from the right distributions. Each bound is six standard errors wide."""

import numpy as np
import pytest
from operator_support import stored

COUNT = 20000
WEIGHTS = np.array([0.2, 0, 0.5, 0.3], "float32")
ROWS = np.tile(WEIGHTS, (COUNT, 1))

in_both_dialects = pytest.mark.parametrize("dialect", ["legacy", "pir"])


def draw(name, **inputs):
    return stored("math", name).run(**inputs)[0].array


def assert_share(events, probability):
    assert abs(events.mean() - probability) <= 6 * np.sqrt(probability * (1 - probability) / events.size)


def assert_classes(samples, probabilities):
    for index, probability in enumerate(probabilities):
        assert_share(samples == index, probability)


@in_both_dialects
def test_uniform(dialect):
    samples = draw(f"uniform_random.{dialect}", ShapeTensor=[COUNT, 1])
    assert samples.min() >= 2 and samples.max() <= 5
    assert_classes(np.floor(samples - 2), [1 / 3] * 3)


@in_both_dialects
def test_poisson(dialect):
    samples = draw(f"poisson.{dialect}", X=np.full((COUNT, 1), 2, "float32"))
    assert_classes(samples, np.exp(-2) * np.array([1, 2, 2, 4 / 3]))
    stored("math", f"poisson.{dialect}").refuses("parameter -1", X=[[-1]])


@in_both_dialects
def test_exponential(dialect):
    assert_share(draw(f"exponential.{dialect}", X=ROWS) > 0.5, np.exp(-1))


@in_both_dialects
def test_dirichlet(dialect):
    samples = draw(f"dirichlet.{dialect}", Alpha=np.tile(np.float32([2, 1]), (COUNT, 1)))
    np.testing.assert_allclose(samples.sum(1), 1, rtol=1e-6)
    assert_share(samples[:, 0] < 0.5, 0.25)


def test_gamma():
    assert_share(draw("standard_gamma.pir", x=np.full((COUNT, 1), 2, "float32")) > 1, 2 / np.e)


def test_binomial():
    samples = draw("binomial.pir", n=np.full((COUNT, 1), 2), p=np.full((COUNT, 1), 0.25, "float32"))
    assert_classes(samples, [9 / 16, 6 / 16, 1 / 16])


def test_uniform_with_a_diagonal():
    assert np.array_equal(draw("diagonal.fluid") == 9, np.eye(3))


@in_both_dialects
def test_gaussian(dialect):
    samples = draw(f"gaussian_random.{dialect}", ShapeTensor=[COUNT, 1])
    for bound, probability in [(-5, 0.02275), (1, 0.5), (4, 0.84134)]:
        assert_share(samples < bound, probability)


@pytest.mark.parametrize("name", ["truncated_gaussian_random.legacy", "bounded_gaussian.pir"])
def test_truncated_gaussian(name):
    samples = np.concatenate([draw(name) for _ in range(40)])
    assert samples.min() >= 0 and samples.max() <= 2
    assert_share(abs(samples - 1) < 0.5, 0.68269 / 0.95450)


@in_both_dialects
def test_integers(dialect):
    assert_classes(draw(f"randint.{dialect}", ShapeTensor=[COUNT, 1]) + 1, [0.25] * 4 + [0])


@in_both_dialects
def test_each_run_draws_another_permutation(dialect):
    case = stored("math", f"randperm.{dialect}")
    predictor = case.load()
    orders = np.array([case.run(predictor)[0].array for _ in range(1000)])
    assert (np.sort(orders) == np.arange(12)).all()
    assert_classes(orders[:, 0], [1 / 12] * 12)


@in_both_dialects
def test_a_seed_gives_paddles_numbers_in_every_run(dialect):
    case = stored("math", f"seeded.{dialect}")
    predictor = case.load()
    for _ in range(2):
        np.testing.assert_allclose(case.run(predictor)[0].array, case.outputs[0].array, atol=1e-6)


@in_both_dialects
def test_bernoulli(dialect):
    for column, probability in zip(draw(f"bernoulli.{dialect}", X=ROWS).T, WEIGHTS, strict=True):
        assert_share(column, probability)


@in_both_dialects
def test_multinomial(dialect):
    assert_classes(draw(f"with_replacement.{dialect}", X=ROWS * 3), WEIGHTS)
    first, second = draw(f"multinomial.{dialect}", X=ROWS * 3).T
    assert_classes(first, WEIGHTS)
    assert_classes(second[first == 2], [0.4, 0, 0, 0.6])


def test_sampling_id():
    assert_classes(draw("sampling_id.fluid", X=ROWS), WEIGHTS)


@in_both_dialects
def test_gumbel_softmax(dialect):
    one_hot = draw(f"gumbel_softmax.{dialect}", X=np.log(ROWS + 1e-30))
    assert (one_hot.sum(axis=1) == 1).all()
    assert_classes(one_hot.argmax(axis=1), WEIGHTS)
