import pytest

from tests.edge_client.machine import Machine, daily
from tests.rig import running, small_study


@pytest.mark.parametrize("preset", [None, "dropout-paper"])
def test_a_round_moves_under_120_kb_and_no_file_is_fetched_twice(tmp_path, preset):
    with running(tmp_path, small_study(preset, rounds={"train": 2, "evaluate_every": 1, "share": 1.0})) as rig:
        machines = [Machine(rig, f"pi-{number}") for number in range(3)]
        for number, pi in enumerate(machines):
            pi.enrolled(daily(rig, 200)[:: 1 + 4 * number])
        rig.coordinator.tick()
        moved = {}
        while rig.state.round:
            number, before = rig.state.round.number, pi.bytes_moved
            outcomes = rig.run_round([each.start() for each in machines])
            assert [outcome.state for outcome in outcomes] == ["contributed"] * 3
            moved[number, outcomes[0].assignment.kind] = pi.bytes_moved - before
        assert {"train", "evaluate"} <= {kind for _, kind in moved}
        assert 4 * rig.bundle.manifest.weight_count < max(moved.values()) < 120_000, moved
        fetched = [call for call in pi.calls if "/files/" in call]
        assert len(fetched) == len(set(fetched)) > 3
