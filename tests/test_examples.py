import pytest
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


@pytest.mark.parametrize(
    ("name", "least"), [("two_moons", 0.95), ("digits_mlp", 0.97), ("mnist_cnn", 0.95)]
)
def test_a_classifier_learns_even_in_quick_mode(run, name, least, tmp_path):
    assert run(name, "--quick")["accuracy"] >= least
    assert (tmp_path / f"{name}.png").exists()


@pytest.mark.parametrize("name", ["two_moons", "digits_mlp", "mnist_cnn", "char_transformer"])
def test_the_help_prints(run, name):
    with pytest.raises(SystemExit, match="0"):
        run(name, "--help")


def test_the_transformer_beats_a_bigram_model(run):
    found = run("char_transformer", "--quick")
    assert found["loss"] < found["baseline"]


def test_the_transformer_writes_in_the_characters_of_your_text(run, tmp_path, capsys):
    (tmp_path / "mine.txt").write_text("吾輩は猫である。名前はまだ無い。é" * 80, "utf-8-sig")
    assert (
        "\ufeff" not in run("char_transformer", "mine.txt", "--quick", encoding="cp932")["number"]
    )
    printed = capsys.readouterr().out
    assert "吾輩は猫である" in printed and "\\xe9" in printed  # cp932 has no é


@pytest.mark.parametrize(("content", "message"), [(b"short", "needs 1,000"), (b"\xff", "UTF-8")])
def test_the_transformer_refuses_a_bad_text(run, tmp_path, content, message):
    (tmp_path / "mine.txt").write_bytes(content)
    with pytest.raises(SystemExit, match=message):
        run("char_transformer", "mine.txt")
