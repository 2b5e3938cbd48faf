from gateway.admin.snapshot.charts import request_lines, stored_line
from gateway.telemetry.activity import Activity, Throughput


def series_at(now):
    activity = Activity()
    for accepted, seconds, at in ((True, 0.001, 1000), (False, 0.003, 1001), (True, 1, 1004.5)):
        activity.add(accepted, seconds, at)
    return request_lines(activity, now)


def test_activity_is_by_whole_steps():
    last = {name: values[-2:] for name, values in series_at(1005).items()}
    assert last == {"accepted": [0.5, 0], "refused": [0.5, 0], "mean_ms": [2, None], "longest_ms": [3, None]}


def test_activity_ends_after_three_minutes():
    assert not any(series_at(1200)["accepted"])


def test_the_totals_outlast_the_chart():
    activity = Activity()
    for second in range(1000):
        activity.add(second % 10 != 0, 0.001, second)
    assert (activity.accepted, activity.refused) == (900, 100)


def test_a_steady_rate_looks_steady_though_the_readings_miss_the_steps_edges():
    now = 1000.0
    throughput = Throughput(lambda: now)
    for _ in range(300):
        now += 1.3
        throughput.add(13)
    assert (set(stored_line(throughput)), throughput.total) == ({10}, 3900)
