"""Take the README's pictures of its example in JupyterLab: `python tests/browser/screenshots.py`."""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from browser.conftest import started_lab

IMAGES = Path(__file__).parents[2] / "docs" / "images"
README = Path(__file__).parents[2] / "README.md"


def top_of_report(lab, code, name, height):
    lab.clear()
    box = lab.run(code).locator(".agenteval").bounding_box()
    clip = {"x": box["x"] - 6, "y": box["y"] - 4, "width": box["width"] + 12, "height": height}
    lab.page.screenshot(path=IMAGES / name, clip=clip)


def main(lab):
    lab.open("demo.ipynb")
    lab.run(re.search(r"(?s)```python\n(.*?)\n\nold  #", README.read_text())[1])
    lab.clear()
    lab.page.set_viewport_size({"width": 1200, "height": 1300})
    explorer = lab.run("explorer = old.explore()\nexplorer.tag = 'late refund'\nexplorer").locator(".ae")
    explorer.locator(".ae-step summary").first.wait_for()
    lab.page.mouse.move(0, 0)
    explorer.screenshot(path=IMAGES / "explorer.png")
    lab.page.set_viewport_size({"width": 870, "height": 2400})
    top_of_report(lab, "old", "report.png", 670)
    top_of_report(lab, "new.compare(old)", "comparison.png", 730)


if __name__ == "__main__":
    with started_lab() as lab:
        main(lab)
