"""The page, in headless Chromium. Set CHROMIUM if it is not on the path."""

import linecache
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

PAGE = "explorer-under-test.html"
X = np.linspace(1, 2, 50)
OFFLINE = "--disable-gpu --disable-quic --disable-background-networking --disable-component-update --disable-sync"
STAGES = {
    "cpu": ["initial.ll", "final.ll", "native.s"],
    "xla": ["stablehlo.mlir", "initial.hlo", "final.hlo"],
    "spirv": ["initial.ll", "final.ll", "kernels.spvasm"],
    "cuda": ["initial.ll", "final.ll", "kernels.ptx"],
}
ROOT, QUOTIENT = r"sqrt(?!_)", r" / |divide(?!_)|fdiv|FDiv|div[ps]d|div\.rn"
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


def doubled(a, b):
    for i in range(a.shape[0]):
        for j in range(a.shape[1]):
            a[i, j] = b[i, j] * 2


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


@pytest.fixture(scope="module")
def tab(browser):
    """One for all the tests, with what has gone wrong in it."""
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url.partition("#")[0].endswith(f"/{PAGE}") or faults.append(request.url))
    return page, faults


@pytest.fixture
def visit(tab, tmp_path):
    """Opens a page's text, which must run without an error and ask for nothing but itself."""
    (page, faults), file = tab, tmp_path / PAGE
    faults.clear()
    page.emulate_media(color_scheme="light")

    def visit(html, width=1500):
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(file.as_uri())
        return page

    yield visit
    assert not faults


@pytest.fixture(scope="module")
def gradient():
    return tj.explore(tj.grad(stepper), X, 5).html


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


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def texts(page, name):
    return [text for text, _ in pane(page, name).locator(".scroller").evaluate(ALL_ROWS)]


def defined_in(path, code, name="f"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(code, encoding="utf-8")
    exec(compile(code, str(path), "exec"), namespace := {"np": np})
    return namespace[name]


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


def test_forward_and_reverse_are_told_apart(visit, gradient):
    page = visit(gradient)
    pick(page, "np.sqrt")
    for name in ("typed.ir", "optimized.ir", "final.ll", "native.s"):
        assert all(row >= {"lit", "forward"} and "reverse" not in row for row in classes(page, name, ROOT)), name
        assert {frozenset(row) for row in classes(page, name, QUOTIENT)} == {frozenset({"row", "lit", "reverse"})}, name


def test_the_keyboard_does_it_all(visit, gradient):
    page = visit(gradient)
    while page.evaluate("document.activeElement.ariaLabel") != "source":
        page.keyboard.press("Tab")
    for key in ("End", "ArrowUp"):
        page.keyboard.press(key)
    assert lit_source(page) == ["u = np.sqrt(u)"]

    page.keyboard.press("3")
    assert page.locator("#canvas .edge.back").count() >= 2
    expect(page.locator("#canvas .block.lit.reverse").first).to_be_attached()

    page.keyboard.press("2")
    page.locator("#pass-list button", has_text="bufferize").click()
    page.keyboard.press("ArrowDown")
    expect(page.locator('#pass-list [aria-selected="true"]')).to_have_text(re.compile(r"fuse\+\d+ .\d+.*\d ms"))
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


def test_a_diff_marks_the_statements_that_went_and_leads_to_their_lines(visit):
    page = visit(tj.explore(doubled, np.ones((9, 9)), np.ones((9, 9))).html, width=800)
    press(page, "2 j")
    diff = pane(page, "diff")
    expect(diff.locator("h2")).to_contain_text("remove_dead_code")
    removed = "".join(diff.locator(".row.removed").all_text_contents())
    assert re.findall(r"core.dim\((%\d)", removed) == ["%3", "%3"] and not diff.locator(".row.added").count()
    assert diff.bounding_box()["width"] > 450
    diff.locator(".row.removed", has_text="core.dim").first.click()
    assert lit_source(page) == ["a[i, j] = b[i, j] * 2"]

    sides = {}
    for side in ("Before", "After"):
        page.locator("#side-chips").get_by_text(side).click()
        sides[side] = texts(page, "diff")
        assert sides[side][0].startswith("1 1: (%1, %2") and "return" in sides[side][-1]
    assert len(sides["Before"]) - len(sides["After"]) == removed.count(" = ")


@pytest.mark.parametrize("names", [("one/model.py", "two/model.py"), ("\u6a21\u578b.py", "\u6570\u636e.py")])
def test_files_whose_names_look_alike_are_kept_apart(visit, tmp_path, names):
    first = defined_in(tmp_path / names[0], "def f(x):\n    return np.sqrt(x)\n")
    second = defined_in(tmp_path / names[1], "def f(x):\n    return 3 / x\n")
    page = visit(tj.explore(lambda x: (first(x), second(x)), X).html)
    assert [x for x in pane(page, "source").locator(".heading").all_text_contents() if x][1:] == list(names)
    for code, own, other in [("np.sqrt", ROOT, QUOTIENT), ("3 / x", QUOTIENT, ROOT)]:
        pick(page, code)
        for name in ("lowered.ir", "typed.ir", "native.s"):
            lit = [{"lit" in row for row in classes(page, name, pattern)} for pattern in (own, other)]
            assert lit == [{True}, {False}], (code, name)


def test_find_counts_and_marks_all_that_is_shown_and_nothing_else(visit, gradient):
    page = visit(gradient)
    found, current = page.locator("#found"), page.locator(".mark.current")

    def find(text):
        page.locator("#find").fill(text)
        page.locator("#find").press("Enter")

    pane(page, "native.s").locator(".scroller").focus()
    page.locator("#stage-chips").get_by_text("native.s").click()
    assert ".p2align" in gradient
    find(".p2align")
    expect(found).to_have_text("0 matches")

    find("CORE.SQRT(")
    expect(found).to_have_text("1 of 2")
    expect(pane(page, "typed.ir").locator(".mark.current")).to_have_text("core.sqrt(")
    press(page, "Enter")
    expect(pane(page, "optimized.ir").locator(".mark.current")).to_be_visible()
    press(page, "Enter Shift+Enter")
    expect(found).to_have_text("2 of 2")

    for view, text, holder in [("Passes", "bufferize", "#pass-list"), ("Graph", "core.sqrt", "#canvas")]:
        page.get_by_role("tab", name=view).click()
        find(text)
        expect(found).to_have_text("1 of 1")
        expect(page.locator(holder).locator(current)).to_be_in_viewport()
    find("in range(steps")  # over several colours
    assert "".join(current.all_text_contents()) == "in range(steps"


def test_the_source_is_the_one_that_was_compiled(visit, tmp_path):
    f = tj.jit(defined_in(path := tmp_path / "edited.py", "def f(x):\n    # the root\n    return np.sqrt(x)\n"))
    path.write_text("import os\n\n\ndef f(x):\n    return np.cos(x)\n")
    linecache.checkcache()
    page = visit(tj.explore(f, X).html)
    assert texts(page, "source") == ["edited.py", "1def f(x):", "2    # the root", "3    return np.sqrt(x)"]
    assert "edited.py:3  return np.sqrt(x)" in tj.explain(f, X)


def test_arguments_that_can_only_raise_say_so_on_xla(visit):
    page = visit(tj.explore(tj.jit(model, backend="xla"), X, X[:7]).html)
    expect(page.locator("#findings .raises")).to_contain_text(re.compile(r"raises ValueError: .*\(50,\) \(7,\)"))


def test_tab_stops_once_in_each_pane_and_the_keys_work_in_every_view(visit, gradient):
    page = visit(gradient)
    pick(page, "np.sqrt")
    page.keyboard.press("2")
    stops = []
    for key in ["Shift+Tab"] * 2 + ["Tab"] * 4:
        page.keyboard.press(key)
        stops.append(page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent"))
    assert stops == ["Explanation", "source", "Explanation", "Passes", "Diff", "diff"]

    def after(keys):
        press(page, keys)
        items = page.locator(":focus > button, :focus .block")
        return items.evaluate_all("all => [all.findIndex(x => x.ariaSelected == 'true'), all.length]")

    for view in "23":
        place, count = after(f"{view} End")
        assert place == count - 1 > 5
        assert [after(keys)[0] for keys in ("Home", "j j", "k", "ArrowDown", "PageUp")] == [0, 2, 1, 2, 0]
        assert after("PageDown")[0] > 2
        pick(page, "np.sqrt")
        assert after(f"{view} n")[0] != after("n")[0]
        expect(page.locator(':focus [aria-selected="true"]')).to_have_class(re.compile(r"\blit\b"))


def test_the_graph_has_whole_blocks_and_zooms(visit, gradient):
    page = visit(gradient, width=800)
    code = [re.sub(r"^\d+(?=  |\d+:)", "", line).strip() for line in texts(page, "optimized.ir") if " = " in line]
    page.keyboard.press("3")
    drawn = page.locator("#canvas").text_content().splitlines()
    assert code and [line for line in drawn if " = " in line] == code
    fits = "all => all.every(x => x.getBBox().width <= x.firstChild.getBBox().width)"
    assert page.locator("#canvas .block").evaluate_all(fits)

    def width_after(keys):
        press(page, keys)
        return page.locator("#canvas svg").bounding_box()["width"]

    assert width_after("") * 1.25 == pytest.approx(width_after("+"), 0.01) == width_after("- +")
    assert width_after("0") <= page.locator("#canvas").bounding_box()["width"]


def test_a_pick_always_says_something_and_outlasts_a_reload(visit, gradient):
    page = visit(gradient)
    pane(page, "typed.ir").locator(".row").first.click()
    expect(page.locator("#status")).to_contain_text("No source line leads to this")
    pick(page, "def stepper")
    expect(page.locator("#status")).to_contain_text("no code comes from it")

    pane(page, "lowered.ir").locator(".row", has_text="sqrt").first.click()
    page.reload()
    assert lit_source(page) == ["u = np.sqrt(u)"]
    expect(pane(page, "lowered.ir").locator(".row.cursor")).to_contain_text("sqrt")
    press(page, "2 j j")
    name = pane(page, "diff").locator("h2 > span").first.text_content()
    page.reload()
    expect(pane(page, "diff").locator("h2 > span").first).to_have_text(name)
    assert lit_source(page) == ["u = np.sqrt(u)"]

    page.goto(page.url.partition("#")[0] + "#view=x&pass=999&pick=3.1e9&line=-1&graph=7&side=x")
    page.reload()
    expect(page.locator("#status")).to_have_text("Pick a line in any pane.")


def test_a_profile_shades_the_source(visit):
    page = visit(tj.profile(stepper, np.ones(20_000), 300).explore().html)
    slow = pane(page, "source").locator(".row", has_text="np.sqrt")
    shade = slow.evaluate("row => getComputedStyle(row).backgroundImage")
    assert float(re.search(r"([\d.]+)%", shade)[1]) == pytest.approx(int(slow.text_content().partition("%")[0]), abs=1)
    slow.click()
    expect(page.locator("#status")).to_contain_text(re.compile(r"\(\S+ .?s forward\)"))
