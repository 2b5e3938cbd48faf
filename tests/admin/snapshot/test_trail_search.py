from gateway.admin.snapshot.trail_search import find_events
from gateway.telemetry.facts import EventName, Outcome, RefusalFacts, RequestFacts, Step
from gateway.telemetry.trail import Trail


def name(event_id):
    return EventName(str(event_id), "/lab", "t")


def outcomes(trail, event_id):
    stories = [each for each in find_events(trail.copy(), event_id)["events"] if each["id"] == event_id]
    return [step["outcome"] for story in stories for step in story["steps"]]


def test_ordinary_traffic_pushes_out_neither_a_failure_nor_the_success_after_it():
    trail = Trail(10)
    trail.add_step(Step(name("x"), "b", "t", Outcome.FAILED, 1))
    trail.add_step(Step(name("x"), "b", "t", Outcome.DELIVERED, 2))
    for number in range(100):
        trail.add_step(Step(name(number), "b", "t", Outcome.DELIVERED, 1, time=number))
    assert outcomes(trail, "x") == ["failed", "delivered"]
    assert (outcomes(trail, "63"), outcomes(trail, "64")) == ([], ["delivered"])
    assert trail.copy()().complete_since == 64


def test_a_story_that_is_cut_short_keeps_the_request_that_was_searched_for():
    trail = Trail(1000)
    for number in range(1, 131):
        trail.accepted.append(RequestFacts(event=name("x"), time=number, request_id=f"req-{number}"))
    (story,) = find_events(trail.copy(), "req-1")["events"]
    assert (story["requests"][0]["request_id"], len(story["requests"])) == ("req-1", 50)


def test_a_search_puts_the_exact_id_first_and_counts_what_it_leaves_out():
    trail = Trail(1000)
    for number in range(7, 800):
        trail.accepted.append(RequestFacts(event=name(number), time=number))
    trail.refusals.append(RequestFacts(refusal=RefusalFacts("r", "no_route", "No."), time=0))
    found = find_events(trail.copy(), "7")
    assert [each["id"] for each in found["events"][:2]] == ["7", "799"]
    assert (len(found["events"]), found["event_count"]) == (20, sum("7" in str(n) for n in range(800)))
