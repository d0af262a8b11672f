"""Write `explorer.png`: `python docs/take_screenshot.py`. It needs Chromium and Playwright, as the tests do."""

import shutil
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import tanjit as tj

OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def step(u, rate):
    flux = u[:-2] - 2 * u[1:-1] + u[2:]
    u[1:-1] += rate * flux


def misfit(rate, u, measured):
    for _ in range(100):
        step(u, rate)
    return np.sum((u - measured) ** 2)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        page = browser.new_page(viewport={"width": 1400, "height": 800})
        page.set_content(tj.explore(tj.grad(misfit), 0.1, np.ones(100_000), np.ones(100_000)).html)
        page.get_by_label("source", exact=True).get_by_text("rate * flux").click()
        page.screenshot(path=Path(__file__).with_name("explorer.png"))
