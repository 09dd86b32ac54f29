"""A team on the real server: labelling together, editing cases, and following a live run."""

import re
import threading
import time

import pytest
from playwright.sync_api import expect
from server.process import TOKEN, Server
from views import sample_runs

import agenteval_nb as ae

pytestmark = pytest.mark.xdist_group("browser")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("review")) as started:
        yield started
    assert "Traceback" not in started.log.read_text()


@pytest.fixture
def visit(new_page, server):
    def visiting(results, view="failures", name=None):
        page = new_page()
        page.goto(f"{server.url}/runs/{results.id}?token={TOKEN.replace('+', '%2B')}#view={view}")
        if name:
            page.get_by_label("Your name").fill(name)
            page.keyboard.press("Enter")
        return page

    return visiting


def pushed(server, cases=12, **options):
    rows = [{"input": f"q{n}", "expected": "a", "output": "ab"[n % 2]} for n in range(cases)]
    results = ae.evaluate_recorded(rows, progress=False, **options)
    results.push(server.url, TOKEN)
    return results


def stored(server, results):
    return ae.load(server.url, results.id, token=TOKEN).labels


def reading(page):
    return int(page.locator(".ae-labelling .ae-pane > :first-child > :last-child").inner_text().split()[-1])


def press(page, key):
    """Press a key that leads to another trial, wait for that, and return the id of the one that was open."""
    trial = reading(page)
    page.keyboard.press(key)
    expect(page.locator(".ae-labelling .ae-pane").get_by_text(f"trial {trial}", exact=True)).to_have_count(0)
    return trial


def test_two_people_are_dealt_different_trials_and_settle_where_they_differ(server, visit):
    results = pushed(server, 6)
    first, second = (visit(results, "label", name) for name in ("first", "second"))
    dealt = [press(page, "p") for _ in range(2) for page in (first, second)]
    assert len(set(dealt)) == 4
    results.label(dealt[0], True, "from a notebook", by="third")
    results.push(server.url, TOKEN)

    second.get_by_label("Deal").select_option(label="Second opinions")
    expect(second.locator(".ae-labelling .ae-pane")).to_contain_text(
        re.compile(f"trial ({dealt[0]}|{dealt[2]})")
    )
    second.locator(".ae-labelling .ae-title").click()
    assert {press(second, "f"), press(second, "f")} == {dealt[0], dealt[2]}
    assert stored(server, results)["by"].value_counts().to_dict() == {"second": 4, "first": 2, "third": 1}
    expect(second.locator(".ae-tally")).to_contain_text("17% kappa")  # one pair of three, and none of one

    second.get_by_role("button", name="Settle 1 disagreement").click()
    expect(second.locator(".ae-row")).to_have_text([re.compile("first: pass, second: fail")])
    second.get_by_role("button", name="✓ Pass").click()
    expect(second.get_by_text("Nothing to settle")).to_be_visible()
    second.get_by_label("Show").select_option(label="People differ")
    expect(second.locator(".ae-pane")).to_contain_text("from a notebook")
    second.get_by_label("Remove the label by second").click()
    expect(second.get_by_text("Nothing to settle")).to_be_visible()
    labels = stored(server, results)
    assert (len(labels), labels["passed"].all()) == (6, True)

    first.reload()
    expect(first.locator(".ae-tally")).to_contain_text("Labelling asfirst")


def test_no_label_is_given_unread_lost_or_falsely_called_saved(server, visit):
    results = pushed(server)
    page = visit(results, "label", "first")
    status = page.locator(".ae-toolbar").get_by_role("status")
    trial, button = reading(page), page.get_by_role("button", name="✓ Pass")
    button.hover()
    page.mouse.down(), page.mouse.up()
    expect(page.locator(".ae-tally .ae-figure").first).to_have_text("1")
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)  # the rest of a slow double click
    expect(status).to_have_text(f"Saved trial {trial}: pass")

    page.get_by_label("Note").fill("come back to this")
    page.keyboard.press("Enter")
    skipped = press(page, "s")
    page.reload()
    expect(page.get_by_label("Note")).to_have_value("come back to this")

    page.route("**/runs/*", lambda route: route.abort())
    page.keyboard.press("f")
    expect(status).to_have_text(f"Trial {skipped} was not labelled. The server cannot be reached. Try again.")
    page.unroute("**/runs/*")
    away = server.db.rename(server.db.with_name("away.db"))
    try:
        page.keyboard.press("f")
        expect(status).to_contain_text("was not labelled. The server's database does not exist")
    finally:
        away.rename(server.db)
    assert press(page, "f") == skipped
    assert stored(server, results).set_index("trial_id")["note"].to_dict() == {
        trial: "",
        skipped: "come back to this",
    }


def test_without_a_judge_every_trial_is_dealt_and_the_keys_say_when_they_work(server, visit):
    cases = [{"input": f"q{n}", **({"expected_contains": ["q"]} if n == 0 else {})} for n in range(3)]
    results = ae.evaluate(str, cases, attempts=1, progress=False)
    results.push(server.url, TOKEN)
    page = visit(results, "label", "first")
    expect(page.get_by_label("Scorer")).to_have_value("No scorer")
    hint = page.get_by_text("Click here to use the keys")
    expect(hint).to_be_hidden()
    page.mouse.click(2, 2)
    hint.click()
    page.get_by_label("Scorer").select_option(index=1)
    expect(page.locator(".ae-tally")).to_contain_text("Corrected pass rate")
    page.locator(".ae-labelling .ae-title").click()
    assert {press(page, "p") for _ in range(3)} == {1, 2, 3}
    expect(page.locator(".ae-pane")).to_contain_text("3 of 3 trials have a label")


def test_cases_are_corrected_tagged_and_collected_into_files(server, visit, tmp_path):
    rows = [
        {"id": f"c{n}", "input": f"q{n}", "expected": {"n": n}, "output": {"n": 9}, "tags": ["old"]}
        for n in range(3)
    ]
    results = ae.evaluate_recorded(rows, progress=False)
    results.push(server.url, TOKEN)
    page = visit(results)
    page.get_by_role("button", name="Correct reference").click()
    page.get_by_label("Reference").fill("nine")
    page.get_by_role("button", name="Keep reference").click()
    expect(page.locator(".ae-pane")).to_contain_text("write it as JSON")
    page.get_by_label("Reference").fill('{"n": 9}')
    page.get_by_role("button", name="Keep reference").click()
    page.locator(".ae-row").nth(1).click()
    expect(page.locator(".ae-title")).to_have_text("Case c1")
    page.get_by_role("button", name="Add tag").click()
    page.get_by_label("New tag").fill("unclear ")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Tag: unclear")).to_be_visible()
    page.get_by_role("button", name="Add to set").click()
    page.reload()
    page.get_by_role("tab", name="Case edits").click()

    def downloaded(button):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        download.value.save_as(path := tmp_path / download.value.suggested_filename)
        return ae.load_cases(path)

    cases = downloaded("Download all cases")
    assert [(c.expected["n"], c.tags) for c in cases] == [(9, ["old"]), (1, ["old", "unclear"]), (2, ["old"])]
    assert list(downloaded("Download the set of 1 case")) == [cases[1]]
    page.get_by_label("Undo the edits of case c0").click()
    expect(page.locator(".ae-score")).to_have_count(1)
    assert ae.load(server.url, results.id, token=TOKEN).trials[0].expected == {"n": 0}


def test_a_live_run_refreshes_whole_whoever_else_opens_it(server, visit):
    turns = threading.Semaphore(2)
    cases = [{"input": n, "expected": "x"} for n in range(6)]
    run = ae.start(lambda _: turns.acquire() and "wrong", cases, attempts=1, db=server.db, progress=False)
    try:
        while ae.history(server.db).query("status == 'running' and trials == 2").empty:
            time.sleep(0.05)
        page = visit(ae.load(server.db))
        page.locator(".ae-row").nth(1).click()
        turns.release(2)
        visit(ae.load(server.db)).get_by_role("tab", name=re.compile("Failures ?4")).wait_for()
        page.get_by_label("Status").select_option(index=1)
        expect(page.locator(".ae-row")).to_have_count(4)
        expect(page.locator(".ae-legend")).to_contain_text("4 failed")
    finally:
        turns.release(10)
        run.wait()
    expect(page.locator(".ae-row")).to_have_count(6)
    expect(page.locator(".ae-head")).not_to_contain_text("still running")
    expect(page.locator(".ae-title")).to_have_text("Case 2")


def test_a_link_survives_signing_in_with_a_pasted_link_and_signing_out(server, new_page):
    results = sample_runs.shop()
    results.push(server.url, TOKEN)
    for pasted in (f" {TOKEN} ", f"{server.url}/?token={TOKEN} "):
        page = new_page()
        page.goto(f"{server.url}/runs/{results.id}#tag=status&trial_id=62")
        page.get_by_label("Token").fill(pasted)
        page.keyboard.press("Enter")
        expect(page.locator(".ae-title")).to_have_text("Case 21")
        expect(page.locator(".ae-row")).to_have_count(6)
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    page.goto(f"{server.url}/runs/{results.id}")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
