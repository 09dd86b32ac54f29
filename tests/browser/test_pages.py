"""The saved HTML files, opened from disk, and the page that asks a server."""

import http.server
import json
import threading

import pytest
from playwright.sync_api import expect
from views import sample_runs
from views.sample_runs import KEY, MARKUP

import agenteval_nb as ae
from agenteval_nb.views.explorer import offline
from agenteval_nb.views.explorer.page import served_page
from agenteval_nb.views.explorer.run_source import RunSource

pytestmark = pytest.mark.xdist_group("browser")


def listed(page):
    return page.locator(".ae-row .ae-id")


def test_the_file_filters_searches_and_sorts_as_the_kernel_does(opened):
    results = sample_runs.shop()
    page, explorer = opened(results), results.explore()
    expect(page.locator("#static")).to_be_hidden()
    group = results.failure_groups().description[0]
    steps = [
        ("group", group, lambda: page.get_by_label("Failure group").select_option(index=1)),
        ("group", None, lambda: page.get_by_label("Failure group").select_option(index=0)),
        ("status", "all", lambda: page.get_by_label("Status").select_option(index=1)),
        ("sort", "cost", lambda: page.get_by_label("Sort").select_option(label="Costliest first")),
        ("search", "DEPOT-4", lambda: page.get_by_label("Search").fill("DEPOT-4")),
        ("tag", "refund", lambda: page.get_by_label("Tag").select_option(label="refund")),
        ("scorer", "judge", lambda: page.get_by_label("Failed scorer").select_option(label="✗ judge")),
    ]
    for trait, value, act in steps:
        act()
        setattr(explorer, trait, value)
        rows = [f"case {row.case_id}, attempt {row.attempt}" for row in explorer.selection.itertuples()]
        assert rows
        expect(listed(page)).to_have_text(rows[:50])


def test_an_input_of_chat_messages_is_shown_as_a_chat(opened):
    asked = [{"role": "system", "content": f"Use {KEY}."}, {"role": "user", "content": MARKUP, "name": "mia"}]
    cases = [{"input": asked, "expected": "yes"}]
    old, new = (ae.evaluate(agent, cases, attempts=1) for agent in (lambda _: "yes", lambda _: "no"))
    for shown in (new, new.compare(old)):
        page = opened(shown)
        expect(page.locator(".ae-chat .ae-role")).to_have_text(["system", "user"])
        expect(page.locator(".ae-chat .ae-user")).to_have_text(MARKUP)
        whole = page.locator(".ae").get_by_text('"name": "mia"')
        expect(whole).to_be_hidden()
        page.get_by_text("Whole input, as given").click()
        expect(whole).to_be_visible()
        assert KEY not in page.content()


def test_the_file_and_the_kernel_search_conversations_reasons_and_steps_alike(opened):
    call = {"id": "1", "function": {"name": "find", "arguments": '{"user":"mia"}'}}
    talks = [
        [{"role": "user", "content": "my id is 7"}, {"role": "assistant", "content": "Answer: no"}],
        [{"role": "assistant", "content": "Answer: no", "tool_calls": [call]}],
        [{"role": "assistant", "content": "who knows"}],
    ]
    rows = [{"input": "q", "expected": "yes", "messages": messages} for messages in talks]
    results = ae.evaluate_recorded(rows, extract="Answer: (.*)")
    page, explorer = opened(results), results.explore()
    for case, text in enumerate(["My ID is", '"user": "mia', "no answer was found"], 1):
        page.get_by_label("Search").fill(text)
        explorer.search = text
        assert explorer.selection.case_id.tolist() == [case]
        expect(listed(page)).to_have_text([f"case {case}"])


def test_the_file_has_the_breakdown_and_flaky_views_but_no_labelling(opened):
    page = opened(sample_runs.shop())
    expect(page.get_by_role("tab")).to_have_text(["Failures51", "Breakdown", "Flaky6", "Report"])
    page.get_by_role("tab", name="Breakdown").click()
    page.get_by_label("Group by").select_option(label="latency_ms")
    page.locator("tr.ae-pick").first.click()  # cases 1 to 12: three refunds and two slips
    expect(listed(page)).to_have_count(11)
    page.get_by_role("tab", name="Flaky").click()
    page.get_by_label("Attempt 3: passed").last.click()
    expect(page.locator(".ae-fork")).to_contain_text("51 in one and 52")


def test_the_file_reads_without_scripts(opened):
    page = opened(sample_runs.shop(), java_script_enabled=False)
    expect(page.locator("#static")).to_be_visible()
    expect(page.locator("#static")).to_contain_text("72% passed")


def test_the_file_says_what_it_left_out_and_keeps_failures_first(opened, monkeypatch):
    monkeypatch.setattr(offline, "MAX_ROWS", 300)
    page = opened(sample_runs.many_tags())
    expect(page.locator(".ae-head")).to_contain_text("lists 300 of 2,000 trials, with 286 of 286 failures")


def test_a_comparison_is_browsed_from_disk(opened):
    comparison = sample_runs.hard(2).compare(sample_runs.hard(1))
    page = opened(comparison)
    page.get_by_role("button", name=f"{len(comparison.fixed)} fixed").click()
    expect(listed(page)).to_have_text(comparison.fixed.case_id.tolist())
    page.get_by_label("Search").fill("connectionerror")
    expect(page.locator(".ae-pane")).to_contain_text("ConnectionError")
    page.get_by_role("tab", name="Breakdown").click()
    expect(page.locator("tr", has_text="All cases")).to_contain_text("better")


@pytest.mark.parametrize("compared", [False, True])
def test_markup_in_every_field_stays_text(opened, compared):
    results = sample_runs.hostile()
    page = opened(sample_runs.hostile(right=True).compare(results) if compared else results)
    page.locator(".ae-row").last.click()
    page.locator(".ae-step summary").last.click()
    expect(page.locator(".ae-inside").last).to_contain_text(MARKUP)
    page.get_by_role("tab", name="Breakdown").click()
    page.locator("tr.ae-pick").first.click()
    expect(listed(page)).to_have_count(2 if compared else 6)
    assert page.locator("img").count() == 0
    assert KEY not in page.content()


@pytest.mark.parametrize("name", ["no_failures", "many_tags", "long_output", "right_to_left", "hostile"])
def test_odd_runs_fit_a_narrow_window_in_every_view(opened, name):
    page = opened(getattr(sample_runs, name)(), width=480)
    overflow = (
        "[...document.querySelectorAll('html, .ae, .ae-pane')].some(e => e.scrollWidth > e.clientWidth)"
    )
    for tab in ("Failures", "Breakdown", "Flaky", "Report"):
        page.get_by_role("tab", name=tab).click()
        expect(page.locator(".ae-row, .ae-table, .ae-empty, .ae-report > *").first).to_be_visible()
        assert not page.evaluate(overflow)


def test_the_same_page_asks_a_server(new_page):
    source = RunSource(sample_runs.long_output()._tables)
    html = served_page(source, "/ask")

    class Handler(http.server.BaseHTTPRequestHandler):
        def reply(self, text):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(text.encode())

        def do_GET(self):
            self.reply(html)

        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.reply(json.dumps(source.answer(request)))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            page = new_page()
            page.goto(f"http://127.0.0.1:{server.server_port}/")
            expect(page.locator(".ae-pane mark")).to_have_text(["apples", "quince"])
            expect(page.locator(".ae-pane mark").last).to_be_in_viewport()
            page.get_by_role("button", name="Show everything").click()
            expect(page.locator(".ae-notice")).to_have_count(0)
            assert page.locator(".ae-pane").evaluate("pane => pane.textContent.length") > 2_000_000
            expect(page.locator(".ae-pane mark").last).to_be_in_viewport()
        finally:
            server.shutdown()
