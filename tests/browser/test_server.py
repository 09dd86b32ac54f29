"""The real server's pages, in Chromium."""

import json
from urllib.parse import quote

import pytest
from playwright.sync_api import expect
from server.process import TOKEN, Server

import agenteval_nb as ae
from agenteval_nb.cli.demo_agent import agent_v1, agent_v2

pytestmark = pytest.mark.xdist_group("browser")
MARKUP = '<img src=x onerror="throw 1">'


def test_sign_in_browse_compare_and_label(new_page, tmp_path):
    old, new = ae.evaluate(agent_v1, "hard", name=MARKUP), ae.evaluate(agent_v2, "hard", name="second")
    with Server(tmp_path) as server:
        for n in range(50):
            ae.evaluate(str, [{"input": n, "expected": n}], name="filler", attempts=1).push(server.url, TOKEN)
        for results in (old, new):
            results.push(server.url, TOKEN)
        page = new_page()
        page.goto(server.url)
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator("figure circle")).to_have_count(2)
        expect(page.locator("tr:has(td)")).to_have_count(50)
        page.get_by_text("Older").click()
        expect(page.locator("tr:has(td)")).to_have_count(2)
        page.get_by_label("Search").fill("HARD")
        page.keyboard.press("Enter")
        expect(page.get_by_text("2 of 52")).to_be_visible()
        assert page.locator("img").count() == 0

        page.get_by_label(f"Baseline: {MARKUP}").check()
        page.get_by_label("New: second").check()
        page.get_by_role("button", name="Compare").click()
        explorer = page.locator("#explorer")
        expect(explorer).to_contain_text("Better")
        expect(explorer).to_contain_text(str(new.compare(old).broken["input"].iloc[0])[:30])

        page.goto(f"{server.url}/runs/{new.id}")
        expect(explorer).to_contain_text(str(new.failures()[0].input)[:30])
        explorer.get_by_role("tab", name="Label").click()
        explorer.get_by_label("Your name").fill("first")
        page.keyboard.press("Enter")
        expect(explorer.locator(".ae-labelling .ae-title")).to_be_visible()
        with page.expect_response(lambda reply: '"op":"label"' in (reply.request.post_data or "")):
            explorer.get_by_role("button", name="✓ Pass").click()
        assert ae.load(server.url, new.id, token=TOKEN).labels["passed"].tolist() == [True]
        page.get_by_text("All runs").click()
        expect(page.get_by_role("heading", name="Runs")).to_be_visible()


def test_trends_follow_the_cases_and_agents_and_any_two_runs_can_be_compared(new_page, tmp_path):
    def cases_at(folder, expected):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "cases.jsonl").write_text(json.dumps({"input": "a", "expected": expected}))
        return tmp_path / folder / "cases.jsonl"

    def upper(text):
        return text.upper()

    def lower(text):
        return text

    def run(agent, cases, **options):
        return ae.evaluate(agent, cases, attempts=1, db=tmp_path / "served.db", progress=False, **options)

    oldest = run(upper, cases_at("one", "A"), name="nightly billing")
    run(lower, cases_at("two", "A"))
    run(upper, cases_at("other", "unrelated"))
    for n in range(50):
        run(str, [{"input": n}], name="filler")
    run(lower, cases_at("three", "A"))
    newest = run(upper, cases_at("three", "A"))
    with Server(tmp_path) as server:
        page = new_page(viewport={"width": 480, "height": 900})
        page.goto(f"{server.url}/?token={quote(TOKEN, '')}")
        expect(page.locator("figure")).to_have_count(1)
        expect(page.locator("figure circle")).to_have_count(4)
        expect(page.locator("figure polyline")).to_have_count(2)
        assert not page.evaluate("document.documentElement.scrollWidth > innerWidth")
        top = page.locator("tr:has(td)").first
        expect(top.locator("b")).to_have_text("upper")
        expect(top.get_by_text("vs previous")).to_have_attribute(
            "href", f"compare?run={newest.id}&baseline={oldest.id}"
        )

        top.get_by_label("New:").check()
        page.get_by_text("Older").click()
        page.get_by_label("Baseline: nightly billing").check()
        page.get_by_label("Search").fill(f"billing  NIGHTLY {oldest.experiment.created_at[:10]} ")
        page.keyboard.press("Enter")
        expect(page.get_by_text("1 of 55")).to_be_visible()
        page.get_by_role("button", name="Compare").click()
        expect(page.locator(".ae-about")).to_contain_text(f"{oldest.id} → {newest.id}")
