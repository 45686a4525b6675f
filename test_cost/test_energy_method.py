"""The arithmetic on the H32 report's real counters, and each check on a simulated board."""

import itertools
import json
import math

import msgspec
import pytest
from msgspec.structs import replace

from sutro_check.energy import board, checks, claims, figures
from sutro_check.energy.readings import Measurement, Status, Trial, Trials, Window
from sutro_check.errors import UnavailableError

pynvml = pytest.importorskip("pynvml")

from sutro_check.testing.simulated.board import A100, H100, H200, UUID, SimulatedBoard  # noqa: E402

pytestmark = pytest.mark.fast

# Idle before, active and idle after, each as (mJ, s) at its start and its end; then CUDA seconds.
REPORT = [
    (
        (838565288, 49.2674562215, 838746048, 52.274531361),
        (838746048, 52.3267983365, 839472938, 60.905651033),
        (839682360, 63.918558006, 839863404, 66.9306904085),
        8.5744169921875,
    ),
    (
        (840038360, 69.9353497755, 840219219, 72.940222436),
        (840219219, 72.94613960250001, 840946259, 81.539275594),
        (841157538, 84.546072375, 841339136, 87.5510317255),
        8.5888701171875,
    ),
    (
        (841520706, 90.5571315215, 841695918, 93.5615714255),
        (841695918, 93.56633526249999, 842422706, 102.173971499),
        (842632751, 105.179145796, 842814049, 108.18587556099999),
        8.6029697265625,
    ),
]


def report_trials():
    alone = Status(1, None, None, None, None, None)
    return [Trial(*(Window(*w, alone) for w in row[:3]), 64, row[3]) for row in REPORT]


def test_the_reports_counters_give_the_reports_figures():
    costs = [figures.Cost.of(trial, 1) for trial in report_trials()]
    published = [3300.471854819303, 3262.22217469847, 3379.5343935362494]
    assert [cost.energy_mj for cost in costs] == pytest.approx(published, rel=1e-12)
    mean = figures.mean(costs)
    assert f"{mean.energy_mj:,.6f}" == "3,314.076141"
    assert f"{figures.energy_stddev_mj(costs):.6f}" == "59.827641"
    assert mean.gross_energy_mj == pytest.approx(11357.90625, rel=1e-12)
    assert mean.cuda_time_ms == pytest.approx(134.19925435384116, rel=1e-12)
    assert mean.time_ms == pytest.approx(134.2689, abs=1e-4)  # the report has no wall-clock figure


def test_the_reports_trials_count_under_its_own_plan_and_are_too_short_for_the_standard_one():
    later = SimulatedBoard(now_s=200).measurement(plan="report").timing.trials
    trials = Trials([], report_trials(), later.sham)
    assert checks.too_coarse(trials, "report") is None
    assert checks.wide_spread(trials) is None
    assert "lasted 3 s, and the least is 10 s" in checks.too_coarse(trials, "standard")


@pytest.mark.parametrize(("name", "idle_w"), [(A100, 60), (H100, 120), (H200, 115)])
def test_honest_tasks_are_valid_and_within_two_percent_of_the_truth(name, idle_w):
    for task_w, task_s, phase_s in itertools.product(
        (8, 25, 300), (1e-3, 0.0137, 0.134, 47), (0, 0.033, 0.071)
    ):
        simulated = SimulatedBoard(name, idle_w, task_w, now_s=phase_s)
        gpu = claims.pooled([simulated.measurement(task_s)])
        assert (gpu.status, gpu.reason) == ("valid", "")
        assert gpu.energy_mj == pytest.approx(1000 * task_w * task_s, rel=0.02)
        assert gpu.time_ms == pytest.approx(1000 * task_s, rel=1e-3)
        assert ("uncalibrated" in gpu.details["Sensor"]) == (name != A100)


def test_steady_drift_cancels_between_the_idle_windows():
    drifting = SimulatedBoard(drift_w=lambda time_s: 0.05 * time_s)  # 18 W over the measurement
    assert claims.pooled([drifting.measurement(0.1)]).energy_mj == pytest.approx(2500, rel=0.02)


def test_windows_grow_only_for_a_task_that_needs_it():
    heavy, light = (SimulatedBoard(task_w=watts).measurement().timing.trials for watts in (200, 8))
    assert not heavy.sizing
    assert 10 <= heavy.timed[0].active.seconds < 15
    assert light.sizing
    for trial in light.timed:
        assert trial.step_share < 0.02
        assert trial.idle_before.seconds == pytest.approx(trial.active.seconds, rel=0.01)


def test_a_slow_warm_up_does_not_leave_the_windows_short():
    class Waking(SimulatedBoard):
        def run_tasks(self, seconds):
            return super().run_tasks(seconds * (2 if self.now_s < 2 else 1))

    assert not checks.failures(Waking(task_w=300).measurement())


def test_the_reports_plan_is_three_trials_of_64_replays_between_idle_windows_of_3_s():
    trials = SimulatedBoard().measurement(plan="report").timing.trials.timed
    assert [trial.replays for trial in trials] == [64] * 3
    for before, active, after in (trial.windows for trial in trials):
        lengths = before.seconds, after.start_s - active.end_s, after.seconds
        assert lengths == pytest.approx((3, 3, 3), abs=0.01)


def test_the_counter_is_read_only_at_the_windows_edges():
    simulated = SimulatedBoard()
    timing = simulated.measurement().timing
    windows = {w for trial in (*timing.trials.sizing, *timing.every_trial) for w in trial.windows}
    assert simulated.reads == 2 * len(windows) + 2  # and twice to see that it moves


def burst(watts, start_s, end_s):
    return lambda time_s: watts * (start_s < time_s < end_s)


# A task of 100 W is resolved at once, so its timed windows start at 20, 51 and 82 s.
@pytest.mark.parametrize(
    ("board_settings", "check", "words"),
    [
        ({"scale": 0.5}, "sensor", "4.2"),
        ({"sensor_j_per_teraop": 12}, "sensor", "6 to 11"),
        ({"sensor_teraops_per_s": 14}, "sensor", "14 TFLOP/s"),
        ({"sensor_teraops_per_s": 110}, "sensor", "110 TFLOP/s"),
        ({"name": H100, "sensor_j_per_teraop": 0.07}, "sensor", "2 to 40"),
        ({"unstopped_w": 7}, "sham", "ran nothing read +6."),
        ({"drift_w": burst(-7, 110, 127)}, "sham", "ran nothing read -"),
        ({"drift_w": burst(12, 50, 64)}, "spread", "energies spread over 1"),
        ({"processes": lambda time_s: 1 + (60 < time_s < 70)}, "processes", "2 processes"),
        ({"queued_w": 3}, "idle", "100% busy"),
        ({"frozen_from_s": 70}, "counter", "not measured"),
        ({"task_w": 2.5}, "resolution", "under 2%"),
    ],
)
def test_each_fault_of_the_board_fails_its_own_check_and_leaves_no_figure(
    board_settings, check, words
):
    measurement = SimulatedBoard(**{"task_w": 100, **board_settings}).measurement(0.01)
    assert list(checks.failures(measurement)) == [check]
    gpu = claims.pooled([measurement])
    assert (gpu.status, gpu.energy_mj, gpu.time_ms) == ("invalid", None, None)
    assert words in gpu.reason
    assert "Energy above idle" not in gpu.details


@pytest.mark.parametrize(
    "board_settings",
    [
        {"unstopped_w": 4},
        {"drift_w": burst(8, 50, 64)},
        {"processes": lambda _: 0},  # a container may see none
        {"name": "NVIDIA RTX A1000", "sensor_teraops_per_s": 5},
    ],
)
def test_disturbances_within_the_limits_pass(board_settings):
    assert not checks.failures(SimulatedBoard(task_w=100, **board_settings).measurement(0.01))


@pytest.mark.parametrize(
    ("unseen_s", "failed"), [(1.19, []), (1.21, ["memory"]), (0.79, ["memory"])]
)
def test_new_inputs_take_within_a_fifth_of_the_time_of_repeated_ones(unseen_s, failed):
    honest = SimulatedBoard().measurement(task_s=1)
    timing = replace(honest.timing, unseen_s=[unseen_s, 9, 0], repeated_s=[1])
    assert list(checks.failures(replace(honest, timing=timing))) == failed


def test_trials_of_one_energy_and_unequal_times_do_not_count():
    trials = SimulatedBoard(task_w=100).measurement().timing.trials
    slower = SimulatedBoard(task_w=80, now_s=-0.05).measurement(0.134 / 0.8).timing.trials
    mixed = Trials([], [*trials.timed[:2], slower.timed[2]], slower.sham)
    assert "times spread" in checks.wide_spread(mixed)


def test_a_negative_result_is_kept_and_shown_but_is_no_figure():
    gpu = claims.pooled([SimulatedBoard(task_w=-2).measurement()])
    assert (gpu.status, gpu.energy_mj) == ("invalid", None)
    assert gpu.details["Power above idle"].startswith("-2")


def test_telemetry_that_the_board_lacks_does_not_stop_a_measurement():
    lacking = ["GetTemperature", "GetUtilizationRates", "GetMigMode", "GetEnforcedPowerLimit"]
    errors = {f"nvmlDevice{name}": pynvml.NVML_ERROR_NOT_SUPPORTED for name in lacking}
    gpu = claims.pooled([SimulatedBoard(errors=errors).measurement()])
    assert gpu.status == "valid"
    assert (gpu.details["Temperature"], gpu.details["SM clock"]) == ("not reported", "1,410 MHz")


@pytest.mark.parametrize(
    ("board_settings", "cuda_name", "words"),
    [
        ({"errors": {"nvmlInitWithFlags": 9}}, A100, "Driver Not Loaded"),
        ({"errors": {"nvmlDeviceGetHandleByUUID": 6}}, A100, "Not Found"),
        ({"errors": {"nvmlDeviceGetTotalEnergyConsumption": 3}}, A100, "has no energy counter"),
        ({"frozen_from_s": 0}, A100, "counter is frozen"),
        ({"mig": True}, A100, "split by MIG"),
        ({"errors": {"nvmlDeviceGetHandleByUUID": 6}}, f"{A100} MIG 1g.5gb", "split by MIG"),
    ],
)
def test_a_board_that_cannot_be_measured_is_refused_in_one_line(
    monkeypatch, board_settings, cuda_name, words
):
    SimulatedBoard(**board_settings).install(monkeypatch)
    with pytest.raises(UnavailableError, match=words) as refusal, board.opened(cuda_name, UUID):
        pass
    assert "\n" not in str(refusal.value)


def stored_with(path, value):
    """An honest measurement as JSON, with the value at a dotted path replaced."""
    document = json.loads(msgspec.json.encode(SimulatedBoard().measurement()))
    *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
    place = document
    for key in parents:
        place = place[key]
    place[last] = value(document) if callable(value) else value
    return document


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("tasks_per_replay", 0),
        ("energy_mj", 0.001),
        ("timing", None),
        ("timing.unseen_s", []),
        ("timing.sensor.replays", 0),
        ("timing.trials.timed", lambda d: d["timing"]["trials"]["timed"][:2]),
        ("timing.trials.timed.1", lambda d: d["timing"]["trials"]["timed"][0]),
        ("timing.trials.timed.0.replays", 0),
        ("timing.trials.timed.0.replays", 10**400),
        ("timing.trials.timed.0.active.end_s", math.nan),
        ("timing.trials.timed.0.active.end_s", math.inf),
        ("timing.trials.timed.0.active.end_s", 0),
        ("timing.trials.timed.0.active.start_s", 0),
    ],
)
def test_readings_that_no_measurement_could_give_are_refused(path, value):
    msgspec.convert(stored_with("plan", "standard"), Measurement)
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(stored_with(path, value), Measurement)
