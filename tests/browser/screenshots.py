"""Take the README's pictures of the demo run in JupyterLab: `python tests/browser/screenshots.py`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from browser.conftest import started_lab

IMAGES = Path(__file__).parents[2] / "docs" / "images"
DEMO = """
import agenteval_nb as ae
from agenteval_nb.cli.demo_agent import agent_v1, agent_v2

old = ae.evaluate(agent_v1, "hard", name="rules-v1", attempts=1, progress=False)
new = ae.evaluate(agent_v2, "hard", name="rules-v2", attempts=1, progress=False)
"""


def top_of_report(lab, code, name, height):
    lab.clear()
    box = lab.run(code).locator(".agenteval").bounding_box()
    clip = {"x": box["x"] - 6, "y": box["y"] - 4, "width": box["width"] + 12, "height": height}
    lab.page.screenshot(path=IMAGES / name, clip=clip)


def main(lab):
    lab.open("demo.ipynb")
    lab.run(DEMO)
    lab.page.set_viewport_size({"width": 1200, "height": 1300})
    explorer = lab.run("new.explore()").locator(".ae")
    explorer.locator(".ae-row", has_text="similar_tools-5").click()
    explorer.locator(".ae-step summary").first.click()
    lab.page.mouse.move(0, 0)
    explorer.screenshot(path=IMAGES / "explorer.png")
    lab.page.set_viewport_size({"width": 870, "height": 2400})
    top_of_report(lab, "new", "report.png", 732)
    top_of_report(lab, "new.compare(old)", "comparison.png", 715)


if __name__ == "__main__":
    with started_lab() as lab:
        main(lab)
