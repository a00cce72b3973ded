"""The pass explorer in real browsers. `uv sync --group browser` installs playwright; the browsers are the system's."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

PANES = {1: "#old", 2: "#new"}
QUIET = ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def playwright():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright: uv sync --group browser")
    with api.sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def browser(playwright):
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    return playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def explore(browser, command):
    """Opens a program's page offline. It may neither log an error nor ask for anything."""
    page, faults, requests = browser.new_page(offline=True), [], []
    page.set_default_timeout(10_000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: requests.append(request.url))
    out = Path("out.html").resolve()

    def explore(*words):
        assert command("dump", *words, "--html", out) == (0, "", "")
        page.goto(out.as_uri())
        return page

    yield explore
    page.close()
    assert (faults, {url.partition("#")[0] for url in requests}) == ([], {out.as_uri()})


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def side(page, number, kind=""):
    return texts(page, f"{PANES[number]} .line{kind}")


def test_any_two_stages_stand_side_by_side(explore, command):
    page = explore("layers.nab", "--backend", "c")
    names = command("dump", "layers.nab", "--list", "--steps", "--backend", "c").out.split()
    assert texts(page, "#stages .name") == names
    page.check("#library")
    sizes = dict(zip(names, texts(page, "#stages .size"), strict=True))
    for left, right in [("lift", "defun"), ("ad", "parse"), ("mono", "c"), ("mono", "derive")]:
        page.select_option("#left", label=left)
        page.select_option("#right", label=right)
        for number, name in [(1, left), (2, right)]:
            lines = command("dump", "layers.nab", "--after", name).out.partition("\n\n")[2].splitlines()
            assert (side(page, number), int(sizes[name])) == (lines, len(lines))
    assert side(page, 1, ".removed") == ["let () = print (grad_2 loss 0.0)"]
    assert side(page, 2, ".added")[-1] == "let () = print_float_2 (grad_2 loss 0.0)"
    assert texts(page, "#diff .differs") == ["print", "print_float_2"]


def test_a_source_line_lights_up_in_every_stage(explore):
    page = explore("layers.nab", "--ad", "ref")
    page.check("#library")
    page.locator("#source .line").first.click()
    assert "" not in texts(page, "#stages .hits")
    page.locator("#stages button").first.click()
    assert side(page, 2, ".lit") == ["let scale a x = a * x"]
    for _ in texts(page, "#stages .name")[1:]:
        page.keyboard.press("ArrowRight")
        lit = "\n".join(side(page, 2, ".lit"))
        assert " * " in lit and "print" not in lit and "sin " not in lit
    page.locator("#diff .line", has_text="print_endline").last.click()
    assert texts(page, "#source .lit") == ["let () = print (grad loss 0.0)"]


def test_a_picture_joins_lambdas_and_calls(explore):
    page = explore("layers.nab", "--until", "defun")
    page.click("#closures")
    picture = page.locator("figure", has_text=" : float -> float").first
    assert texts(picture, ".lambda text") == ["Scale of float", "1: scale a x = a * x", "Sin", "3: sin"]
    assert texts(picture, ".call text") == ["in loss_fun", "4: f x"]
    picture.locator(".call").click()
    assert texts(page, "#source .lit") == ["  List.fold_left (fun x f -> f x) 2.0 layers"]


def test_program_text_stays_text(explore):
    markup = "</script><img src=x><b>&amp; $data <!--"
    Path("<i>.nab").write_text(f'(* {markup} *)\nlet shout s = s ^ "{markup}"\n')
    Path("<u>.nab").write_text('#use "<i>.nab"\nlet () = List.iter (fun f -> print (f "θ")) [shout; fun s -> s]\n')
    page = explore("<u>.nab")
    assert page.locator("img, i, u, .code b").count() == 0
    assert (texts(page, "#title"), texts(page, ".file")) == (["<u>.nab"], ["<i>.nab", "<u>.nab"])
    assert texts(page, "#source .line")[:2] == Path("<i>.nab").read_text().splitlines()
    assert any(markup in line for line in side(page, 2))
    page.click("#closures")
    assert any(markup in title for title in texts(page, "svg title"))


def test_an_empty_program(explore):
    Path("empty.nab").write_text("")
    assert set(texts(explore("empty.nab"), "#stages .size")) == {"0"}


HELPERS = """\
type shape = Square of float | Circle of float
let area = function Square a -> a * a | Circle r -> 3.0 * r * r
let twice x = x + x
let rec total = function [] -> 0.0 | s :: rest -> area s + total rest
let n = float (Array.length Sys.argv)
let () = print (twice n)
let () = print (grad (fun r -> total [Circle r; Square n]) n)
"""


@pytest.fixture
def helpers(explore):
    Path("helpers.nab").write_text(HELPERS)

    def opened(*words):
        page = explore("helpers.nab", *words)
        page.locator("#stages button").last.click()
        return page

    return opened


def lit_source(page):
    return [HELPERS.splitlines().index(line) + 1 for line in texts(page, "#source .lit")]


def test_inlined_code_belongs_to_its_function_and_to_its_call(helpers):
    page = helpers()
    for number in (3, 6):
        page.locator("#source .line").nth(number - 1).click()
        assert any("n + n" in line for line in side(page, 2, ".lit"))
    page.locator("#new .line", has_text="n + n").click()
    assert lit_source(page) == [3, 6]


def test_every_line_of_code_finds_its_source_and_no_other_keeps_the_old_light(helpers):
    page = helpers()
    page.check("#library")
    lost = page.evaluate("""[...document.querySelectorAll("#new .line")].filter(line => {
        show({...view, lines: []});
        line.click();
        return !document.querySelector("#source .lit");
    }).map(line => line.textContent)""")
    assert [line for line in lost if line and not line.startswith("(* --")] == []
    page.locator("#new .line", has_text="shape = ").first.click()
    assert lit_source(page) == [1]
    page.locator("#new .line").nth(side(page, 2).index("")).click()
    assert (lit_source(page), texts(page, "#status")) == ([], ["That line has no source."])


def test_a_picture_has_the_names_of_its_stage(explore):
    Path("two.nab").write_text(
        "let use fs = List.iter (fun f -> print (f 1)) fs\nlet () = use [sin; cos]; use [exp; fun x -> x]\n"
    )
    page = explore("two.nab")
    page.check("#library")
    defined = set(re.findall(r"^(?:let rec|let|and) (\w+)", "\n".join(side(page, 2)), re.MULTILINE))
    page.click("#closures")
    callers = {text[3:] for text in texts(page, ".call text") if text.startswith("in ")}
    assert len(callers) > 2 and callers <= defined
    assert page.locator("#pictures").bounding_box()["height"] > 450
    page.keyboard.press("ArrowLeft")
    assert page.locator("figure").count() == 0 and page.is_visible("#diff")


def test_the_address_keeps_the_view(helpers):
    page = helpers()
    page.select_option("#left", label="mono")
    page.locator("#source .line").nth(2).click()

    def seen():
        return page.input_value("#left"), page.input_value("#right"), lit_source(page), side(page, 2)

    chosen = seen()
    page.reload()
    assert seen() == chosen
    page.locator("#stages button").first.click()
    assert seen() != chosen
    page.go_back()
    assert seen() == chosen
    page.goto(page.url.partition("#")[0] + "#right=nowhere&lines=x-99")
    assert texts(page, "[aria-current=true] .name") == ["defun"]


def test_the_keyboard_alone_follows_a_line(helpers):
    page = helpers()
    page.set_viewport_size({"width": 1100, "height": 400})
    for key in ["Tab", "ArrowDown", "ArrowDown", "ArrowDown", "Enter"]:
        page.keyboard.press(key)
    assert lit_source(page) == [3]
    for _ in texts(page, "#stages .name"):
        page.keyboard.press("ArrowLeft")
        current, box = page.locator("[aria-current=true]").bounding_box(), page.locator("#stages").bounding_box()
        assert box["y"] - 1 <= current["y"] <= box["y"] + box["height"] - current["height"] + 1
    page.keyboard.press("Shift+ArrowRight")
    assert texts(page, "[aria-current=true] .name") == ["parse"]
    page.keyboard.press("Escape")
    assert lit_source(page) == []


def test_a_narrow_window_has_room_for_code(helpers):
    page = helpers()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.locator("#new .line").first.bounding_box()["width"] > 360
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def selected(page, first, last):
    start, end = (page.locator("#new .line").nth(at).bounding_box() for at in (first, last))
    page.mouse.move(start["x"] + 53, start["y"] + 8)
    page.mouse.down()
    page.mouse.move(end["x"] + end["width"] - 20, end["y"] + end["height"] - 8, steps=3)
    page.mouse.up()
    return page.evaluate("getSelection().toString()").splitlines()


def test_a_selection_has_the_lines_of_one_pane(explore):
    page = explore("layers.nab")
    assert selected(page, 0, 5) == side(page, 2)[:6]


def test_c_is_linked_to_the_source_and_not_compared(helpers):
    page = helpers("--backend", "c")
    assert page.locator("#diff .added, #diff .removed").count() == 0
    page.locator("#source .line").nth(1).click()
    assert any("3.0 * " in line for line in side(page, 2, ".lit"))
    page.locator("#new .line", has_text="n + n").click()
    assert {3, 6} <= set(lit_source(page))
    page.set_viewport_size({"width": 1100, "height": 400})
    page.locator("#source .line").nth(1).click()
    for pane in PANES.values():
        assert 0 < page.locator(f"{pane} .line.lit").first.bounding_box()["y"] < 400


def test_a_lit_line_still_shows_whether_it_was_added_or_removed(explore):
    page = explore("layers.nab")
    page.locator("#source .line").nth(3).click()
    look = "line => [getComputedStyle(line).backgroundColor, getComputedStyle(line, '::before').content.at(-2)]"
    added, removed = (page.locator(f".line.lit.{kind}").first.evaluate(look) for kind in ("added", "removed"))
    assert (added[1], removed[1]) == ("+", "−") and added[0] != removed[0]


def test_the_page_explains_itself_and_folds_the_library(explore):
    page = explore("layers.nab")
    assert any(name.startswith("ad/") for name in texts(page, "#stages .name"))
    assert all(page.locator("#stages button").evaluate_all("buttons => buttons.map(button => button.title)"))
    assert texts(page, "#about")[0].startswith("defun: ") and page.is_visible("#legend")
    assert not any("grad_2 (" in line for line in side(page, 2))
    page.locator("#new .fold").first.click()
    assert any("grad_2 (" in line for line in side(page, 2))


IN_FIREFOX = """<script>
document.querySelector("#source .line").click();
const scale = line => line.innerText.startsWith("let scale");
const [old, next] = panes.map(pane => [...pane.querySelectorAll(".lit")].find(scale));
const level = old.offsetTop === next.offsetTop && old.offsetLeft < next.offsetLeft;
document.body.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowRight", bubbles: true}));
dump(`seen: ${level} ${location.hash}\\n`);
</script>"""


def test_firefox(command):
    """Playwright drives only its own build of Firefox. So the page gets a script, which reports on standard output."""
    if not (path := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("needs firefox on the PATH")
    command("dump", "layers.nab", "--html", "out.html")
    page, profile = Path("out.html").resolve(), Path("profile").resolve()
    page.write_text(page.read_text("utf-8") + IN_FIREFOX, "utf-8")
    profile.mkdir()
    (profile / "user.js").write_text('user_pref("browser.dom.window.dump.enabled", true);')
    words = ["--headless", "--offline", "--profile", profile, "--screenshot", page.with_suffix(".png"), page.as_uri()]
    done = subprocess.run([path, *words], capture_output=True, text=True, timeout=120)
    assert "seen: true #left=defun&right=simplify&lines=1\n" in done.stdout
