"""The page, in headless Chromium. Set CHROMIUM if it is not on the path."""

import os
import re
import runpy
import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import tanjit as tj
from tanjit.api.listings import call_of
from tanjit.inspect.explanation import report_of
from tanjit.inspect.page import page_of
from tanjit.inspect.stages import all_stages

X = np.linspace(1, 2, 50)
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
STAGES = {
    "cpu": ["initial.ll", "final.ll", "native.s"],
    "xla": ["stablehlo.mlir", "initial.hlo", "final.hlo"],
    "spirv": ["initial.ll", "final.ll", "kernels.spvasm"],
}
ROOT, QUOTIENT = r"sqrt(?!_)", r" / |divide(?!_)|fdiv|FDiv|div[ps]d"
ALL_ROWS = """scroller => {
  const rows = new Map(), start = scroller.scrollTop;
  for (let top = 0; top < scroller.scrollHeight; top += scroller.clientHeight) {
    scroller.scrollTop = top;
    scroller.dispatchEvent(new Event("scroll"));
    for (const row of scroller.querySelectorAll(".row")) rows.set(row.id, [row.textContent, [...row.classList]]);
  }
  scroller.scrollTop = start;
  return [...rows.values()];
}"""


def root(x):
    return np.sqrt(x)


def model(x, y):
    a = root(x)
    b = a / y
    return np.sum(b)


def stepper(u, steps):
    for _ in range(steps):
        u = np.sqrt(u)
    return np.sum(u)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need Chromium: install it, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE.split())


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a page's text, which must run without an error and ask for nothing but itself."""
    page, faults, file = browser.new_page(viewport={"width": 1500, "height": 900}), [], tmp_path / "index.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or faults.append(request.url))

    def visit(html):
        file.write_text(html, encoding="utf-8")
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert not faults


def pane(page, name):
    return page.locator(f'.pane[data-name="{name}"]')


def pick(page, code):
    pane(page, "source").locator(".row", has_text=code).click()


def classes(page, name, pattern):
    """Of each instruction that matches, wherever it is in the pane."""
    rows = pane(page, name).locator(".scroller").evaluate(ALL_ROWS)
    return [set(found) for text, found in rows if re.search(pattern, text) and not re.match(r"\d+(declare|;)", text)]


def lit_source(page):
    return [re.sub(r"^\d+\s*", "", text) for text in pane(page, "source").locator(".row.lit").all_text_contents()]


@pytest.mark.parametrize("backend", STAGES)
def test_a_source_line_lights_its_own_lines_at_each_stage(visit, backend):
    page = visit(tj.explore(tj.jit(model, backend=backend), X, X + 1).html)
    for chip in page.locator('#stage-chips [aria-pressed="false"]').element_handles():
        chip.click()
    for code, own, other in [("np.sqrt", ROOT, QUOTIENT), ("a / y", QUOTIENT, ROOT), ("a = root", ROOT, QUOTIENT)]:
        pick(page, code)
        for name in ["lowered.ir", "typed.ir", "optimized.ir", *STAGES[backend]]:
            assert {"lit" in row for row in classes(page, name, own)} == {True}, (code, name)
            assert {"lit" in row for row in classes(page, name, other)} == {False}, (code, name)
            expect(pane(page, name).locator(".row.lit").first).to_be_attached()


def test_a_line_of_assembly_lights_the_source_and_the_other_stages(visit):
    page = visit(tj.explore(model, X, X + 1).html)
    pane(page, "native.s").locator(".scroller").focus()
    page.keyboard.press("/")
    page.keyboard.type("sqrt\n")
    assert lit_source(page) == ["return np.sqrt(x)"]
    expect(pane(page, "source").locator(".row.caller")).to_contain_text("a = root(x)")
    assert {"lit" in row for row in classes(page, "typed.ir", ROOT)} == {True}


def test_forward_and_reverse_are_told_apart(visit):
    page = visit(tj.explore(tj.grad(stepper), X, 5).html)
    pick(page, "np.sqrt")
    for name in ("typed.ir", "optimized.ir", "final.ll", "native.s"):
        assert all(row >= {"lit", "forward"} and "reverse" not in row for row in classes(page, name, ROOT)), name
        assert {frozenset(row) for row in classes(page, name, QUOTIENT)} == {frozenset({"row", "lit", "reverse"})}, name


def test_the_keyboard_does_it_all(visit):
    page = visit(tj.explore(tj.grad(stepper), X, 5).html)
    while page.evaluate("document.activeElement.ariaLabel") != "source":
        page.keyboard.press("Tab")
    for key in ("End", "ArrowUp"):
        page.keyboard.press(key)
    assert lit_source(page) == ["u = np.sqrt(u)"]

    page.keyboard.press("3")
    assert page.locator("#canvas .edge.back").count() >= 2
    expect(page.locator("#canvas .block.lit.reverse").first).to_be_attached()

    page.keyboard.press("2")
    page.locator("#pass-list button", has_text="bufferize").focus()
    page.keyboard.press("ArrowDown")
    expect(page.locator('#pass-list [aria-pressed="true"]')).to_have_text(re.compile(r"fuse\+\d+ .\d+.*\d ms"))
    expect(pane(page, "diff").locator(".row.added", has_text="core.schedule").first).to_be_attached()

    page.keyboard.press("Escape")
    assert not lit_source(page)


def test_light_and_dark_follow_the_system_and_a_key(visit):
    page = visit(tj.explore(root, 2.0).html)

    def is_dark():
        return int(re.findall(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0]) < 128

    assert not is_dark()
    page.emulate_media(color_scheme="dark")
    assert is_dark()
    page.keyboard.press("t")
    assert not is_dark()


def test_a_long_stage_puts_only_what_is_in_view_on_the_page(visit):
    compilation = all_stages(call_of(model, (X, X + 1), {}))
    last = compilation.stages[-1]
    compilation.stages[-1] = replace(last, contents=last.contents * (1 + 20_000 // last.contents.count("\n")))
    page = visit(page_of(compilation, report_of(compilation)).html)
    pick(page, "a / y")
    pane(page, "native.s").locator(".scroller").press("End")
    assert int(pane(page, "native.s").locator(".row.cursor").get_attribute("data-row")) >= 20_000
    assert page.locator(".row").count() < 400


def test_in_a_notebook_the_users_text_stays_text(visit, tmp_path):
    markup = "</script><!--<b id=made>{{script}}&amp;\"'</b></iframe>"
    source = tmp_path / "<i id=made>\"'.py"
    source.write_text(f"def f(x):\n    if x < 0:  # {markup}\n        raise ValueError({markup!r})\n    return x\n")
    f = runpy.run_path(str(source))["f"]
    f.__name__ = markup
    page = visit(tj.explore(f, 1.0)._repr_html_())
    frame = page.frame_locator("iframe")
    expect(frame.locator("#title")).to_have_text(f"{markup}(float) on cpu")
    pick(frame, markup)
    expect(pane(frame, "final.ll").locator(".row.lit").first).to_be_attached()
    expect(pane(frame, "source").locator(".heading")).to_have_text(source.name)
    assert frame.locator("#made").count() == page.locator("#made").count() == 0
