"""The HTML report of the largest profile, in Chromium."""

import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path

import inputs
from measuring import PRODUCT, Row, usage
from playwright.sync_api import Page, sync_playwright

LOADS = 5
VIEWS = ("Callers and callees", "Call graph", "Top-down", "Bottom-up", "Flame graph")

# A timer that is set in a frame's callback fires once that frame has been painted.
_PAINTED = "await new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"
_SINCE_OPENING = f"async () => {{ {_PAINTED}; return performance.now(); }}"
_CLICK = f"""async (target) => {{
    {_PAINTED};
    const start = performance.now();
    if (target.matches('option')) {{
        target.selected = true;
        target.parentElement.dispatchEvent(new Event('change'));
    }} else target.click();
    {_PAINTED};
    return performance.now() - start;
}}"""


def rows(folder: Path) -> Iterator[Row]:
    profile, report = inputs.large_profile(), folder / "report.html"
    made = usage([*PRODUCT, "show", profile, "--format=html", "--output", report], profile.parent)
    work = f"The page for {profile.stat().st_size / 1e6:.0f} MB of callgrind"
    yield Row(work, f"written in {made.seconds:.1f} s", report.stat().st_size / 1e6, "MB", 15)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        loads = []
        for _ in range(LOADS):
            for context in browser.contexts:
                context.close()
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(report.as_uri())
            page.locator(".bar").first.wait_for()
            loads.append(page.evaluate(_SINCE_OPENING) / 1000)
        clicks = list(_clicks(page))
        browser.close()
    spread = f"the median of {LOADS}; the slowest took {max(loads):.2f} s"
    yield Row("From opening it to all panes drawn", spread, statistics.median(loads), "s", 2)
    typical = f"the median of {len(clicks)} is {statistics.median(clicks):.0f} ms"
    yield Row("The slowest click, until it is painted", typical, max(clicks), "ms", 100)


def _clicks(page: Page) -> Iterator[float]:
    """Milliseconds for each kind of click: on a tab, a row, a bar, a column's head, an event."""
    for view in VIEWS:
        yield page.get_by_role("tab", name=view).evaluate(_CLICK)
        for index in range(5):
            yield page.locator(".costs-pane .rows-body .row").nth(index).evaluate(_CLICK)
    for index in range(1, 6):
        yield page.locator(".bar").nth(index).evaluate(_CLICK)
    for rows_of in ("Functions", "Lines", "Files"):
        yield page.get_by_role("tab", name=rows_of).evaluate(_CLICK)
        for index in (0, 1):
            yield page.locator(".costs-pane .head button").nth(index).evaluate(_CLICK)
        for index in (1, 0):
            yield page.locator(".event option").nth(index).evaluate(_CLICK)
