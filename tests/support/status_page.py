"""Finds the parts of the status page, in a browser."""

from pathlib import Path

MARKUP = "<img src=x onerror=\"document.title='ran'\"><b>bold</b>"
MISPLACED_TEXT = (Path(__file__).parent / "misplaced_text.js").read_text()


def card(page, name):
    return page.locator(f"#sources [data-key='{name}']")


def trigger_row(page, name):
    return page.locator(f"#triggers tbody[data-key$=' default/{name}']")


def cell(row, title):
    return row.locator(f"td[data-title='{title}']")


def producer_row(page, name):
    return page.locator(f".producers tbody[data-key='{name}']")


def problem(page, name):
    return page.locator(".problem", has=page.get_by_role("link", name=name, exact=True))


def story_line(page, name):
    return page.locator(".story li", has=page.get_by_role("link", name=name, exact=True))


def assert_readable(page):
    assert page.evaluate(MISPLACED_TEXT) == []
