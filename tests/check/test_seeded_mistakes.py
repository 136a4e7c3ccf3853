"""Each kind of mistake, seeded into each model."""

from models import MODELS, check

POINTS = 2


def test_no_verdict_is_wrong_and_nearly_every_mistake_is_named():
    seeded, misnamed = 0, []
    for model in MODELS:
        for seed in range(POINTS):
            report, mistakes = check(model, seed)
            assert report, report
            for mistake in mistakes:
                report, _ = check(model, seed, mistake)
                assert (report.verdict, report.culprit) == ("mismatch", "by_hand"), report
                seeded += 1
                if report.mistake != mistake.split()[0]:
                    misnamed.append((model.__name__, mistake, report.message))
    assert len(misnamed) <= 0.05 * seeded, misnamed
