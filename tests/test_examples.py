from helpers import assert_close


def test_regression_reaches_scikit_learns_optimum(run):
    found = run("regression")
    for accuracy, weights, peer_weights in (found["cancer"], found["digits"]):
        assert accuracy > 0.95
        assert_close(weights, peer_weights, atol=1e-5)


def test_scipy_optimize(run):
    found = run("scipy_optimize")
    for result in found["results"].values():
        assert_close(result.x, found["peer"].coef_[0], atol=1e-5)
