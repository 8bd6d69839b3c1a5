"""The product's headline claims, each from a whole trial."""

import json
import shlex

import pytest

from nightrounds.logs.arguments import load
from nightrounds.study import load_study
from nightrounds.synthetic import cohort
from nightrounds_emulator.scenario import Scenario
from nightrounds_emulator.trial import run_trial
from tests.android_emulator.fleets import short_trial
from tests.conftest import real_data, run_command

pytestmark = pytest.mark.slow

COVIDAFFECT, COMPLETE_JOURNEY = "covidaffect/mood.csv", "complete-journey/events.csv"


def on_real_log(name, preset=None, **scenario):
    study, log = load(real_data(name), load_study(preset=preset), quiet=True)
    return run_trial(log, study, Scenario().changed(**scenario)).figures


def test_the_default_trial_meets_its_targets_and_a_garbage_device_costs_little(tmp_path):
    done = run_command("trial", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    found = json.loads((tmp_path / "trial.json").read_text())
    assert (found["phones"], found["held_out"], found["rounds"], found["ineligible_contributions"]) == (404, 50, 20, 0)
    assert found["nights_to_useful"] <= 2
    assert 3.5 < found["availability"]["night_to_day"] < 4.5
    assert 0.06 <= found["loss_in_rounds"] <= 0.1
    for words in (f"{found['auc']:.3f}", f"{found['rule_auc']:.3f}", "Synthetic participant", "half-weeks"):
        assert words in done.stdout
    suggested = run_command(*shlex.split(done.stdout.partition("Next:")[2])[1:], "--json")
    assert len(json.loads(suggested.stdout)["participants"]) == 454

    spoiled = run_trial(scenario=Scenario().changed(faults={"garbage_phones": 1})).figures
    assert sum(each.groups_dropped for each in spoiled.by_round if each.kind == "train") >= 18
    assert spoiled.auc > found["auc"] - 0.005


def test_covidaffect_untouched(tmp_path):
    done = run_command("trial", real_data(COVIDAFFECT), "--out", tmp_path, "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["auc"] >= 0.96


def test_complete_journey_beats_the_rule_with_404_of_its_households():
    found = on_real_log(COMPLETE_JOURNEY, fleet=404)
    assert found.auc >= 0.82
    assert found.gain_over_rule[0] > 0


@pytest.mark.parametrize("name", [COVIDAFFECT, COMPLETE_JOURNEY])
def test_differential_privacy_costs_little_even_against_centralised_training(name):
    # Keen chargers meet the preset's high goals in a quarter of the nights, and so keep this test short.
    found = on_real_log(name, "private", fleet=404, habits={"night_charging": 1, "home_wifi": 1, "off_at_night": 0})
    assert found.epsilon == 8
    assert found.auc >= found.centralised_auc - 0.015


def test_risks_stay_honest_when_half_of_the_leavers_uninstall():
    scenario = Scenario().changed(fleet=404, nights=1, people={"uninstall": 0.5})
    found = run_trial(cohort(people=1400), load_study().changed(rounds={"train": 10}), scenario).figures
    assert found.survivorship.uninstalled > 100
    assert found.survivorship.stand_in > 1.5
    record = found.quality["all"]
    assert record.mean_risk == pytest.approx(record.low_adherence, abs=0.02)
    assert record.calibration_error < 0.03


def test_a_starting_model_gives_risks_before_a_new_study_has_any_labels():
    log, scenario = cohort(1, people=120, weeks=13), {"fleet": 80, "from_start": True}
    study = {"rounds": {"train": 3, "retrain": 2}}
    cold = short_trial(study, data=log, **scenario).figures
    warm = short_trial(study, data=log, start_from=short_trial(fleet=65).model, nights=21, **scenario).figures
    assert cold.releases > 1
    assert cold.waits.first_release_days > 14  # two sessions for a row, and three more for its label
    assert cold.by_week[0].monday > cold.started
    assert all(week.auc > 0.6 for week in cold.by_week)
    assert 3 < warm.waits.first_model_risk_days < 9 < cold.waits.first_model_risk_days


def test_the_stress_table_runs_with_embeddings(tmp_path):
    columns = ("--label-column", "label", "--split-column", "split")
    done = run_command("trial", real_data("wesad/features.csv"), "--preset", "stress", *columns, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    quality = json.loads((tmp_path / "trial.json").read_text())["quality"]["all"]
    assert quality["rows"] == 368
    assert quality["accuracy"] > 0.85
