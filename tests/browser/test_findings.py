"""What a saved file shows of a finding, and linking to one."""

import base64
import contextlib
import json
import re

import pytest
from playwright.sync_api import expect
from views import sample_runs

import agenteval_nb as ae
from agenteval_nb.views.explorer import offline

pytestmark = pytest.mark.xdist_group("browser")
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg=="


def recorded(rows, **options):
    return ae.evaluate_recorded(rows, progress=False, **options)


def test_the_address_holds_the_view_through_a_link_reload_and_back(opened, new_page):
    page = opened(sample_runs.shop(), permissions=["clipboard-read", "clipboard-write"])
    title = page.locator(".ae-title")
    page.get_by_label("Status").select_option(index=1)
    page.get_by_label("Tag").select_option(label="status")
    page.get_by_label("Next page").click()
    expect(page.locator(".ae-pager")).to_contain_text("51–100 of 135")
    page.locator(".ae-row").nth(10).click()
    expect(title).to_have_text("Case 27")
    page.get_by_role("button", name="Copy link").click()
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    colleague = new_page()
    colleague.goto(page.evaluate("navigator.clipboard.readText()"))
    expect(colleague.locator('.ae-row[aria-selected="true"]')).to_contain_text("case 27, attempt 1")
    expect(colleague.locator(".ae-pager")).to_contain_text("51–100 of 135")

    page.get_by_role("tab", name="Breakdown").click()
    page.get_by_label("Group by").select_option(label="region")
    page.reload()
    page.get_by_role("button", name="north").first.click()
    expect(page.locator(".ae-pager")).to_have_text("6 trials")
    page.go_back()
    expect(page.get_by_label("Group by")).to_have_value("region")
    page.go_back(), page.go_back()
    expect(title).to_have_text("Case 27")

    colleague.goto(f"{page.url.partition('#')[0]}#view=nowhere&where=%7B&trial_id=11")
    expect(colleague.locator(".ae-title")).to_have_text("Case 4")


def test_flaky_attempts_part_at_the_call_that_raised(opened):
    class Agent:
        def run(self, case, attempt, tracer):
            with contextlib.suppress(ZeroDivisionError):
                ae.traced(lambda: 1 / (attempt - 1), "stock")()
            for _ in range(5):
                ae.traced(lambda: "ok", "log")()
            return ae.traced(lambda n: "yes" if n > 1 else "no", "reply")(attempt)

    results = ae.evaluate(Agent(), [{"input": "q", "expected": "yes"}], attempts=2, progress=False)
    page = opened(results)
    page.get_by_role("tab", name="Flaky").click()
    expect(page.locator(".ae-fork")).to_contain_text("At call 1, both call stock, but it returns")
    expect(page.locator(".ae-sign")).to_have_text(["≠", *"=====", "≠"])
    assert results.explore("flaky").selection["status"].tolist() == ["failed", "passed"]


def test_a_comparison_shows_what_its_report_does_and_whole_trials(opened):
    def run(new):
        def agent(n):
            with ae.llm_call("gpt-4o-mini") as call:
                call.tokens(166_000 if new else 1000, 0)
            if new and n < 8:
                raise KeyError("gone")
            return "yes" if new or n < 8 else "no"

        cases = [
            {
                "input": n,
                "expected": "yes",
                "tags": ["few" if n < 8 else "many"],
                "metadata": {"m": "x " * 6000},
            }
            for n in range(40)
        ]
        config = {"prompt": "Be thorough." if new else "Be brief."}
        return ae.evaluate(agent, cases, attempts=1, config=config, progress=False)

    old, new = run(False), run(True)
    page = opened(new.compare(old))
    for words in ("Better", "It fell in few", "Be brief. → Be thorough.", "$0.000150 → $0.0249"):
        expect(page.locator(".ae-head")).to_contain_text(words)
    expect(page.locator(".ae-pane .ae-llm")).to_have_count(2)
    expect(page.locator(".ae-section", has_text="Traceback").first).to_contain_text("in agent")
    page.get_by_role("button", name="Show everything").click()
    expect(page.locator(".ae-pane .ae-notice")).to_have_count(0)
    page.get_by_role("tab", name="Report").click()
    assert page.locator(".ae-report > *").text_content() == page.locator("#static > div").text_content()
    head = opened(new).locator(".ae-head")
    for words in ("$1.00 in all", "Latency", "agent", new.id, new.experiment.created_at[:10]):
        expect(head).to_contain_text(words)


def test_search_finds_text_that_was_cut_or_says_that_it_cannot(opened, monkeypatch):
    results = recorded(
        [{"input": "q", "expected": "a", "output": f"{'word ' * 9000}needle {'word ' * 9000}"}]
    )
    page = opened(results)
    page.get_by_label("Search").fill("needle")
    page.get_by_role("button", name="Show everything").click()
    expect(page).to_have_url(re.compile("needle"))
    expect(page.locator(".ae-row")).to_have_count(1)
    expect(page.locator(".ae-pane")).to_contain_text("needle")
    monkeypatch.setattr(offline, "MAX_CHARACTERS", 60_000)
    page = opened(results)
    page.get_by_label("Search").fill("needle")
    expect(page.locator(".ae-empty")).to_contain_text("holds only part of the text of 1 trial")


def test_each_failure_group_lists_as_many_trials_as_it_says(opened):
    answers = ["12"] * 5 + ["I cannot say"] * 3 + ["-$13.50"] * 2
    results = recorded([{"input": n, "expected": "1", "output": answer} for n, answer in enumerate(answers)])
    page, sizes = opened(results), results.failure_groups()["size"].tolist()
    assert len(sizes) > 1
    for id, size in enumerate(sizes):
        page.get_by_label("Failure group").select_option(index=id + 1)
        expect(page.locator(".ae-row")).to_have_count(size)


def test_rows_skip_the_examples_that_prompts_share(opened):
    shots = [f"Answer about {topic}.\n" + "Q: What is 1 + 1?\nA: 2\n" * 20 for topic in ("sums", "life")]
    chat = [
        {"role": "system", "content": shots[0]},
        {"role": "user", "content": "1 + 1?"},
        {"role": "assistant", "content": "2"},
    ]
    inputs = [f"{shots[n % 2]}Q: What is {n} + 7?\nA:" for n in range(4)]
    inputs += [[*chat, {"role": "user", "content": "And 5 + 5?"}]]
    page = opened(
        ae.evaluate(
            lambda _: "no", [{"input": one, "expected": "x"} for one in inputs], attempts=1, progress=False
        )
    )
    expect(page.locator(".ae-row > :first-child bdi")).to_have_text(
        [*(f"…Q: What is {n} + 7? A:" for n in range(4)), "And 5 + 5?"]
    )


def test_images_are_shown_and_remote_ones_are_only_links(opened):
    parts = [
        {"type": "text", "text": "What is this?"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PNG}},
        {"type": "image_url", "image_url": {"url": "https://example.com/cat.png"}},
    ]
    messages = [{"role": "user", "content": parts}, {"role": "assistant", "content": "a dog"}]
    live = [{"input": one, "expected": "x"} for one in (messages[:1], {"photo": base64.b64decode(PNG)})]
    for results, where in [
        (recorded([{"expected": "a cat", "messages": messages}]), ".ae-chat"),
        (ae.evaluate(lambda _: "a dog", live, attempts=1, progress=False), ".ae-pane"),
    ]:
        page = opened(results)
        expect(page.locator(f"{where} img")).to_have_count(2)
        expect(page.locator(f"{where} img").last).to_have_js_property("naturalWidth", 1)
        expect(page.locator(where).get_by_role("link")).to_have_text("Open image 3, at example.com")
        assert PNG[:20] not in page.locator(".ae").inner_text()
    page.locator(".ae-row").last.click()
    expect(page.locator(".ae-pane img")).to_have_count(1)


def test_a_model_step_shows_what_is_new_since_the_last(opened):
    def agent(question):
        messages = [{"role": "system", "content": "Be brief."}]
        for said in (question, "And tomorrow?"):
            messages.append({"role": "user", "content": said})
            with ae.llm_call("gpt-4o-mini") as call:
                call.record(json.dumps(messages), "Rain.")
                messages.append({"role": "assistant", "content": "Rain."})
        return "Rain."

    page = opened(ae.evaluate(agent, [{"input": "Weather?", "expected": "Sun."}], attempts=1, progress=False))
    step = page.locator(".ae-llm").last
    step.click()
    expect(step).to_contain_text("new since the last model call, after 2 earlier messages")
    expect(step.locator(".ae-chat .ae-text")).to_have_text(["Rain.", "And tomorrow?"])
    step.get_by_text("Whole prompt").click()
    expect(step).to_contain_text("Be brief.")


def test_a_cell_of_the_confusion_matrix_opens_its_trials(opened):
    results = sample_runs.spam()
    page = opened(results)
    page.get_by_role("tab", name="Classes").click()
    page.get_by_label("Expected spam, answered ham: 4 trials").click()
    expect(page.locator(".ae-row .ae-id")).to_have_text([f"case {n}" for n in (1, 11, 21, 31)])
    explorer = results.explore("classes")
    explorer.cell = ("spam", "ham")
    assert explorer.selection["case_id"].tolist() == [1, 11, 21, 31]


def test_a_graded_run_leads_with_its_metric_and_its_worst(opened):
    old, new = sample_runs.graded(), sample_runs.graded(less=2)
    page = opened(old)
    expect(page.locator(".ae-headline")).to_contain_text(f"{old.score('mistakes'):.2f}")
    expect(page.get_by_label("Sort")).to_have_value("Highest mistakes")
    expect(page.locator(".ae-row").first).to_contain_text("12.0")
    page.get_by_role("tab", name="Breakdown").click()
    worst, expected = page.locator("tr.ae-pick").first, old.breakdown("tag")["mistakes"]
    expect(worst).to_contain_text(f"long20{expected['long']:.1f}")
    expect(page.locator(".ae-sheet")).to_contain_text("Intervals count each doc once")
    worst.click()
    expect(page.locator(".ae-pager")).to_have_text("20 trials")
    page = opened(new.compare(old))
    expect(page.locator(".ae-legend")).to_contain_text("40 improved")
    page.get_by_role("tab", name="Breakdown").click()
    expect(page.locator("tr", has_text="All cases")).to_contain_text("-2.0")
    expect(page.locator("tr", has_text="All cases")).to_contain_text("better")
