"""The arithmetic on the H32 report's real counters, and each check on a simulated board."""

import itertools
import json
import math
import threading

import msgspec
import pytest
from msgspec.structs import replace

from sutro_check.energy import checks, claims, figures, meter, nvml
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
    step_s = 0.1  # the report did not wait for the counter to move
    return [Trial(*(Window(*w, step_s, alone) for w in row[:3]), 64, row[3]) for row in REPORT]


def test_the_reports_counters_give_the_reports_figures():
    costs = [figures.TaskCost.of(trial, 1) for trial in report_trials()]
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


def test_the_reports_board_drew_an_eighth_more_after_each_window_had_closed():
    """Which is why a trial that starts from rest is not pooled with one that starts under load."""
    for trial in report_trials():
        active, after = trial.active, trial.idle_after
        settling_j = (after.start_mj - active.end_mj) / 1000
        excess_j = settling_j - trial.idle_w * (after.start_s - active.end_s)
        assert 0.13 < excess_j / trial.net_j < 0.15


@pytest.mark.parametrize("plan", ["standard", "report"])
@pytest.mark.parametrize(("name", "idle_w"), [(A100, 60), (H100, 120), (H200, 115)])
def test_honest_tasks_are_valid_and_within_two_percent_of_the_truth(name, idle_w, plan):
    tasks_s = {6e-6: 0, 0.0107: 0.033, 0.134: 0.071, 1.7: 0.02}  # with the counter's phase
    for task_w, (task_s, phase_s) in itertools.product((15, 300), tasks_s.items()):
        simulated = SimulatedBoard(name, idle_w, task_w, now_s=phase_s)
        gpu = claims.pooled([simulated.measurement(task_s, plan)])
        assert gpu.status == ("valid" if plan == "standard" else "unranked")
        assert gpu.energy_mj == pytest.approx(1000 * task_w * task_s, rel=0.02)
        assert 1 <= gpu.time_ms / (1000 * task_s) < 1.015  # the wait for the last step
        assert ("uncalibrated" in gpu.details["Sensor"]) == (name != A100)


def test_steady_drift_cancels_between_the_idle_windows():
    drifting = SimulatedBoard(drift_w=lambda time_s: 0.05 * time_s)  # 8 W over the measurement
    assert claims.pooled([drifting.measurement(0.1)]).energy_mj == pytest.approx(2500, rel=0.02)


def test_a_counter_that_lags_by_a_second_does_not_lower_the_standard_plans_figure():
    standard, report = (
        claims.pooled([SimulatedBoard(lag_steps=10).measurement(0.134, plan)]).energy_mj
        for plan in ("standard", "report")
    )
    assert standard == pytest.approx(134 * 25, rel=0.015)
    assert report < 0.9 * standard


@pytest.mark.parametrize(
    ("board_settings", "grows", "failed", "most_s"),
    [
        ({"idle_w": 120, "task_w": 10}, False, [], 170),
        ({"idle_w": 120, "task_w": 3}, True, [], 360),
        ({"read_s": 0.1}, True, [], 450),
        ({"task_w": 0}, False, ["resolution"], 170),
    ],
)
def test_windows_grow_only_for_a_task_that_needs_it_and_can_gain_by_it(
    board_settings, grows, failed, most_s
):
    simulated = SimulatedBoard(**board_settings)
    measurement = simulated.measurement()
    assert bool(measurement.timing.trials.sizing) == grows
    assert list(checks.failures(measurement))[:1] == failed
    assert simulated.now_s < most_s


def test_a_slow_warm_up_does_not_leave_the_windows_short():
    class Waking(SimulatedBoard):
        def run_tasks(self, seconds):
            return super().run_tasks(seconds * (2 if self.now_s < 15 else 1))

    assert not checks.failures(Waking(task_w=300).measurement())


def test_the_reports_plan_is_three_trials_of_64_replays_between_idle_windows_of_3_s():
    trials = SimulatedBoard().measurement(plan="report").timing.trials.timed
    assert [trial.replays for trial in trials] == [64] * 3
    for before, active, after in (trial.windows for trial in trials):
        lengths = before.seconds, after.start_s - active.end_s, after.seconds
        assert lengths == pytest.approx((3.1, 3.1, 3.1), abs=0.02)  # each to the next step


def test_the_counter_is_read_only_just_before_the_windows_edges():
    simulated = SimulatedBoard()
    timing = simulated.measurement().timing
    windows = {window for trial in timing.every_trial for window in trial.windows}
    edges_s = [edge_s for window in windows for edge_s in (window.start_s, window.end_s)]
    for read_s in simulated.reads_s:
        assert read_s < 0.2 or any(-0.001 < edge_s - read_s < 0.11 for edge_s in edges_s)
    assert max(window.blur_s for window in windows) == pytest.approx(0.008)


def burst(watts, start_s, end_s):
    return lambda time_s: watts * (start_s < time_s < end_s)


# The timed windows start at 16, 44 and 71 s, and the sham at 98 s.
@pytest.mark.parametrize(
    ("board_settings", "check", "words"),
    [
        ({"sensor_scale": 0.5}, "sensor", "4.2"),
        ({"name": H100, "scale": 0.57}, "power", "a matrix product at 91."),
        ({"scale": 0.85}, "power", "over 10% apart"),  # which the A100's band lets through
        ({"name": H200, "scale": 1.15}, "power", "over 10% apart"),
        ({"sensor_j_per_teraop": 12}, "sensor", "6 to 11"),
        ({"sensor_teraops_per_s": 14}, "sensor", "TFLOP/s, and an A100 gives 15 to 23"),
        ({"sensor_teraops_per_s": 110}, "sensor", "ran at 1"),
        ({"name": H100, "sensor_j_per_teraop": 0.07}, "sensor", "2 to 40"),
        ({"drift_w": burst(7, 97, 109)}, "sham", "ran nothing read +"),
        ({"drift_w": burst(-7, 97, 109)}, "sham", "ran nothing read -"),
        ({"drift_w": burst(12, 43, 56)}, "spread", "energies spread over 1"),
        ({"other_processes": lambda time_s: 50 < time_s < 60}, "processes", "2 processes"),
        ({"queued_w": 3}, "idle", "100% busy"),
        ({"frozen_from_s": 70}, "counter", "not measured"),
        ({"task_w": 2, "read_s": 0.1}, "resolution", "under 2%"),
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
        {"scale": 0.93},
        {"other_processes": lambda time_s: time_s < 2},  # an earlier job, on its way out
        {"drift_w": burst(8, 43, 56)},
        {"lists_processes": False},  # a container may see none
        {"name": "NVIDIA RTX A1000", "sensor_teraops_per_s": 5},
    ],
)
def test_disturbances_within_the_limits_pass(board_settings):
    assert not checks.failures(SimulatedBoard(task_w=100, **board_settings).measurement(0.01))


@pytest.mark.parametrize("unstopped_w", [1.5, -1.5])
def test_a_card_that_idles_differently_with_its_process_stopped_passes_the_sham(unstopped_w):
    measurement = SimulatedBoard(task_w=20, unstopped_w=unstopped_w).measurement()
    assert not checks.failures(measurement)
    assert measurement.timing.trials.sham.net_w == pytest.approx(0, abs=0.1)


def test_a_counter_that_is_wrong_only_under_the_task_is_found():
    sound, faulty = (SimulatedBoard(H100, scale=scale).measurement() for scale in (1, 0.57))
    mixed = replace(faulty, timing=replace(faulty.timing, sensor=sound.timing.sensor))
    assert "puts the task at 14." in checks.failures(mixed)["power"]


@pytest.mark.parametrize(
    ("unseen_s", "failed"), [(1.19, []), (1.21, ["memory"]), (0.79, ["memory"])]
)
def test_new_inputs_take_within_a_fifth_of_the_time_of_repeated_ones(unseen_s, failed):
    honest = SimulatedBoard().measurement(task_s=1)
    timing = replace(honest.timing, unseen_s=[unseen_s, 9, 0], repeated_s=[1])
    assert list(checks.failures(replace(honest, timing=timing))) == failed


@pytest.mark.parametrize(
    ("task_s", "alone_s", "failed"),
    [(6e-6, 30e-6, []), (6e-8, 10e-6, ["memory"]), (1e-4, 4e-4, ["memory"]), (0.01, 0.06, [])],
)
def test_a_task_among_many_may_save_its_launch_but_not_its_work(task_s, alone_s, failed):
    honest = SimulatedBoard().measurement(task_s)
    timing = replace(honest.timing, unseen_s=[alone_s], repeated_s=[alone_s])
    assert list(checks.failures(replace(honest, timing=timing))) == failed


def test_one_tick_of_the_cards_timer_does_not_make_a_short_task_seem_remembered():
    honest, tick_s = SimulatedBoard().measurement(3e-6), 1.024e-6
    unseen_s, repeated_s = ([4 * tick_s] * n + [5 * tick_s] * (15 - n) for n in (7, 8))
    timing = replace(honest.timing, unseen_s=unseen_s, repeated_s=repeated_s)
    assert not checks.failures(replace(honest, timing=timing))


def test_trials_of_one_energy_and_unequal_times_do_not_count():
    trials = SimulatedBoard(task_w=100).measurement().timing.trials
    slower = SimulatedBoard(task_w=80, now_s=200).measurement(0.134 / 0.8).timing.trials
    mixed = Trials([], [*trials.timed[:2], slower.timed[2]], slower.sham)
    assert "times spread" in checks.wide_spread(mixed)


def test_a_negative_result_is_kept_and_shown_but_is_no_figure():
    gpu = claims.pooled([SimulatedBoard(task_w=-2).measurement()])
    assert (gpu.status, gpu.energy_mj) == ("invalid", None)
    assert float(gpu.details["Power above idle"].split()[0]) == pytest.approx(-2, abs=0.15)


def test_telemetry_that_the_board_lacks_does_not_stop_a_measurement():
    errors = {
        "nvmlDeviceGetTemperature": pynvml.NVML_ERROR_NOT_SUPPORTED,
        "nvmlDeviceGetUtilizationRates": pynvml.NVML_ERROR_UNKNOWN,
        "nvmlDeviceGetMigMode": pynvml.NVML_ERROR_INVALID_ARGUMENT,
        "nvmlDeviceGetComputeRunningProcesses_v3": pynvml.NVML_ERROR_NO_PERMISSION,
        "nvmlDeviceGetEnforcedPowerLimit": pynvml.NVML_ERROR_FUNCTION_NOT_FOUND,
    }
    gpu = claims.pooled([SimulatedBoard(errors=errors).measurement()])
    assert (gpu.status, gpu.details["Processes on the card"]) == ("valid", "not reported")
    assert (gpu.details["Temperature"], gpu.details["SM clock"]) == ("not reported", "1,410 MHz")


@pytest.mark.parametrize(
    ("board_settings", "cuda_name", "words"),
    [
        ({"errors": {"nvmlInitWithFlags": 9}}, A100, "Driver Not Loaded"),
        ({"errors": {"nvmlDeviceGetHandleByUUID": 6}}, A100, "Not Found"),
        ({"errors": {"nvmlDeviceGetTotalEnergyConsumption": 3}}, A100, "has no energy counter"),
        ({"errors": {"nvmlDeviceGetPowerUsage": 3}}, A100, "no power reading"),
        ({"other_processes": lambda _: 1}, A100, "in use by /usr/lib/xorg/Xorg"),
        ({"frozen_from_s": 0}, A100, "counter is frozen"),
        ({"mig": True}, A100, "split by MIG"),
        ({"errors": {"nvmlDeviceGetHandleByUUID": 6}}, f"{A100} MIG 1g.5gb", "split by MIG"),
    ],
)
def test_a_board_that_cannot_be_measured_is_refused_in_one_line(
    monkeypatch, board_settings, cuda_name, words
):
    (simulated := SimulatedBoard(**board_settings)).install(monkeypatch)
    with pytest.raises(UnavailableError, match=words) as refusal, nvml.opened(cuda_name, UUID):
        pass
    assert "\n" not in str(refusal.value)
    assert simulated.now_s < 6


def test_a_window_can_be_taken_of_any_work(monkeypatch):
    (simulated := SimulatedBoard()).install(monkeypatch)
    with nvml.opened(A100, UUID) as telemetry:
        idle = meter.idle_window(telemetry, 5)
        active, returned = meter.window(telemetry, lambda: simulated.run_tasks(20))
    assert (returned, idle.sampled_mw) == (20, pytest.approx(60_000, rel=0.01))
    assert active.watts - idle.watts == pytest.approx(25, rel=0.02)


def test_power_is_sampled_while_the_judge_waits_and_a_failed_reading_is_raised():
    called = threading.Semaphore(0)
    with nvml.repeating(called.release, 0.001):
        assert all(called.acquire(timeout=60) for _ in range(3))

    def fail():
        failed.set()
        raise pynvml.NVMLError(pynvml.NVML_ERROR_GPU_IS_LOST)

    failed = threading.Event()
    with pytest.raises(pynvml.NVMLError_GpuIsLost), nvml.repeating(fail, 0.001):
        failed.wait(60)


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
