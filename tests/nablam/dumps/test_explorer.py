"""The pass explorer in a real browser. `uv sync --group browser` installs playwright; chromium is the system's."""

import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs playwright: uv sync --group browser")
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def explore(browser, command):
    """Opens a program's page offline. It may neither log an error nor ask for anything."""
    page, faults, requests = browser.new_page(offline=True), [], []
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
    assert (faults, requests) == ([], [out.as_uri()])


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def side(page, number, kind=""):
    return texts(page, f"#diff .line{kind}:nth-child({number})")


def test_any_two_stages_stand_side_by_side(explore, command):
    page = explore("layers.nab", "--backend", "c")
    names = command("dump", "layers.nab", "--list", "--backend", "c").out.split()
    assert texts(page, "#stages .name") == names
    sizes = dict(zip(names, texts(page, "#stages .size"), strict=True))
    for left, right in [("lift", "defun"), ("ad", "parse"), ("mono", "c"), ("mono", "derive")]:
        page.select_option("#left", label=left)
        page.select_option("#right", label=right)
        for number, name in [(1, left), (2, right)]:
            lines = command("dump", "layers.nab", "--after", name).out.partition("\n\n")[2].splitlines()
            assert (side(page, number), int(sizes[name])) == (lines, len(lines))
    assert side(page, 1, ".removed") == ["let () = print (grad_2 loss 0.0)"]
    assert side(page, 2, ".added")[-1] == "let () = print_float (grad_2 loss 0.0)"
    assert texts(page, "#diff .differs") == ["print", "print_float"]


def test_a_source_line_lights_up_in_every_stage(explore):
    page = explore("layers.nab", "--ad", "ref")
    page.locator("#source .line").first.click()
    assert "" not in texts(page, "#stages .hits")
    page.get_by_role("button", name="parse").click()
    assert side(page, 2, ".lit") == ["let scale a x = a * x"]
    for _ in texts(page, "#stages .name")[1:]:
        page.keyboard.press("ArrowRight")
        lit = "\n".join(side(page, 2, ".lit"))
        assert " * " in lit and "print" not in lit and "sin " not in lit
    page.locator("#diff .line", has_text="print_endline").last.click()
    assert texts(page, "#source .lit") == ["let () = print (grad loss 0.0)"]


def test_a_picture_joins_lambdas_and_calls(explore):
    page = explore("layers.nab", "--until", "defun")
    picture = page.locator("figure", has_text="fn : float -> float").first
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
    assert any(markup in title for title in texts(page, "svg title"))


def test_an_empty_program(explore):
    Path("empty.nab").write_text("")
    assert set(texts(explore("empty.nab"), "#stages .size")) == {"0"}
