"""The real server's pages, in Chromium."""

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
