import csv
import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from sklearn import metrics as reference

from nightrounds import synthetic
from nightrounds.errors import InputError
from nightrounds.logs.data import Log, Table
from nightrounds.study import load_study
from nightrounds_experiments.comparison import scoring, splits
from nightrounds_experiments.comparison.command import METHODS_HELP
from nightrounds_experiments.comparison.methods import METHODS
from nightrounds_experiments.comparison.running import compared
from nightrounds_experiments.comparison.scoring import Scored
from nightrounds_experiments.comparison.splits import Material
from nightrounds_experiments.runner import Compute
from tests.conftest import real_data, run_command

STUDY = load_study().changed(rounds={"train": 5})
HERE = Compute(workers=1, fresh=True, progress=False)
LOG = synthetic.cohort(3, 120)


@cache
def material():
    return Material.of(LOG, STUDY)


def scored(classes, people=60, seed=0):
    random = np.random.default_rng(seed)
    person = np.repeat(np.arange(people), 20)
    logits = random.normal(size=(len(person), classes)) + random.normal(size=(people, classes))[person]
    label = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    return Scored(person, label, probabilities, logits.argmax(axis=1))


def test_each_person_is_held_out_once_and_never_trains_their_own_fold():
    rows, held = material().everyone, [material().held("people", fold, 0) for fold in range(5)]
    assert (np.sum(held, axis=0) == 1).all()
    for chosen in held:
        assert not set(rows.person[chosen]) & set(material().training("people", chosen).person)
    assert (material().held("people", 0, 1) != held[0]).any()


def test_a_split_by_time_leaves_a_gap_of_one_horizon():
    rows, earlier = material().everyone, material().training("time", material().later)
    ago = splits.sessions_ago(rows)
    lengths, labelled = np.bincount(rows.person), np.bincount(earlier.person, minlength=rows.people)
    newest_training = (lengths - labelled - 1)[labelled > 0]  # a first session gives no row
    assert set(newest_training) == {ago[material().later].max() + 1 + STUDY.windows.horizon}
    assert material().later[rows.use & rows.active].mean() == pytest.approx(0.25, abs=0.03)


@pytest.mark.parametrize("classes", [2, 3])
def test_figures_match_scikit_learn(classes):
    given = scored(classes)
    found, average = scoring.figures(given), "binary" if classes == 2 else "macro"
    scores = given.probabilities[:, 1] if classes == 2 else given.probabilities
    assert found["auc"] == pytest.approx(reference.roc_auc_score(given.label, scores, multi_class="ovr"))
    assert found["accuracy"] == pytest.approx(reference.accuracy_score(given.label, given.decision))
    assert found["f1"] == pytest.approx(reference.f1_score(given.label, given.decision, average=average))
    if classes == 2:
        low = reference.average_precision_score(given.label == 0, given.probabilities[:, 0])
        assert found["average_precision"] == pytest.approx(low)


def test_a_resample_counts_whole_people():
    given, drawn = scored(2), scoring.draws(60, 0)[:5]
    found = scoring.resampled([given], drawn, auc_only=False)
    for turn, counts in enumerate(drawn):
        weights = counts[given.person]
        auc = reference.roc_auc_score(given.label, given.probabilities[:, 1], sample_weight=weights)
        assert found["auc"][turn] == pytest.approx(auc, abs=5e-4)
        assert found["accuracy"][turn] == pytest.approx(np.average(given.label == given.decision, weights=weights))


def test_the_highest_risks_are_taken_session_by_session_and_ties_share_a_place():
    sessions = np.array([0, 0, 0, 0, 1, 1, 1, 2, 2])
    risks = np.array([0.9, 0.5, 0.5, 0.1, 0.1, 0.2, 0.3, 0.9, 0.9])
    leaves = np.array([1, 1, 0, 1, 1, 0, 0, 1, 1], bool)
    assert scoring.leavers_among_highest(leaves, risks, sessions, 2) == pytest.approx((1.5 + 0) / 2)


def test_a_comparison_is_saved_as_csv_json_and_figures(tmp_path):
    found = compared(replace(LOG, name="=A1 $x^$"), STUDY, methods=["federated", "logistic", "rule"], compute=HERE)
    found.save(tmp_path)
    saved = json.loads((tmp_path / "compare.json").read_text())
    assert list(saved["methods"]) == ["rule", "logistic", "federated"]
    federated, people = saved["methods"]["federated"], saved["splits"]["people"]
    assert federated["intervals"]["auc"][0] < federated["auc"] < federated["intervals"]["auc"][1]
    assert people["cost"]["auc"] == pytest.approx(saved["methods"]["logistic"]["auc"] - federated["auc"])
    assert federated["early_weeks_auc"] > 0.7
    assert saved["methods"]["rule"]["brier"] is None
    lines = list(csv.DictReader((tmp_path / "compare.csv").read_text().splitlines()))
    assert [line["split"] for line in lines] == ["people"] * 3 + ["time"] * 3
    assert (lines[2]["data"], float(lines[2]["auc"])) == ("'=A1 $x^$ (synthetic)", federated["auc"])
    assert len(list(tmp_path.glob("*.png"))) == 3


def test_smote_fallbacks_are_counted_in_the_report():
    leavers = [[7 * week + day for week in range(1 + person % 4) for day in (4, 8)] for person in range(24)]
    days = [*(day for days in leavers for day in days), 200]
    owners = [*(person for person, days in enumerate(leavers) for _ in days), 24]
    log = Log.from_events([str(number) for number in range(25)], owners, days)
    study = STUDY.changed(training={"resample": "kmeans_smote"})
    found = compared(log, study, methods=["federated"], split="people", compute=HERE)
    result = found.methods["federated"]
    assert result.fallbacks == result.updates > 0
    assert f"SMOTE could not run for {result.updates} of {result.updates} updates" in repr(found)


def test_too_few_people_get_a_message_and_no_figure():
    with pytest.raises(InputError, match=r"too small to split by people: it has \d people"):
        compared(LOG.subset(range(8)), STUDY, compute=HERE)


def test_too_few_of_one_class_get_a_message_and_no_figure():
    log = Log.from_events([str(number) for number in range(40)], range(40), np.arange(40) * 5)
    with pytest.raises(InputError, match="0 people with a labelled window of 'high adherence'"):
        compared(log, STUDY, compute=HERE)


def test_a_young_log_is_judged_on_its_short_windows():
    young = synthetic.cohort(3, 400)
    found = compared(young.before(young.first_day + 42), STUDY, methods=["rule"], compute=HERE)
    assert found.splits["people"].measured_on == "all"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["magic"]}, "no method 'magic'"),
        ({"split": "weekly"}, "no split 'weekly'"),
        ({"seeds": 0}, "seeds must be from 1"),
        ({"methods": ["individual"], "split": "people"}, "need the split by time"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        compared(LOG, STUDY, **options)


def test_the_help_names_every_method():
    assert all(name in METHODS_HELP for name in METHODS)


@pytest.mark.slow
def test_every_method_runs_on_a_table_where_people_differ():
    """Each person's class boundary lies elsewhere, so only personal models can find it."""
    random = np.random.default_rng(0)
    x, offsets = random.normal(size=(15 * 80, 2)).astype(np.float32), np.repeat(np.linspace(-1.2, 1.2, 15), 80)
    ids, labels = tuple(f"p{number}" for number in range(15)), (x[:, 0] > offsets).astype(np.int32)
    table = Table(ids=ids, features=("a", "b"), classes=("n", "y"), x=x, labels=labels, starts=np.arange(16) * 80)
    study = load_study().changed(task="table", table={"features": ["a", "b"], "classes": ["n", "y"]})
    found = compared(table, study, compute=HERE)
    later = found.splits["time"].methods
    assert set(later) == set(METHODS) - {"recent_rule"}
    assert later["rule"].auc == 0.5
    assert later["federated"].auc == pytest.approx(later["logistic"].auc, abs=0.02)
    assert min(later["individual"].auc, later["personalised"].auc) > later["logistic"].auc + 0.05
    assert "minimum cohort would forbid" in found.methods["federated"].note


@pytest.mark.slow
def test_the_command_shows_the_papers_recipe_upside_down_on_covidaffect():
    data, methods = real_data("covidaffect/mood.csv"), "rule,paper"
    done = run_command(
        "compare", data, "--time-column", "timestamp", "--split", "people", "--methods", methods, "--json"
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)["methods"]
    assert found["paper"]["auc"] < 0.5 < found["rule"]["auc"]
    assert all({"auc", "accuracy", "f1", "gm"} <= set(figures) for figures in found.values())
