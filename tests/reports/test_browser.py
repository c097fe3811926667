"""The page in headless Chromium."""

import base64
import shutil

import pytest
from samples import (
    END,
    ENVIRONMENT,
    accumulation,
    benchmarks,
    check,
    cluster,
    everything,
    kills,
    library,
    qualified,
    timing,
    trained,
    training,
)
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

CLIPPED_LABELS = """return [...document.querySelectorAll("[role=img] text")].filter((text) => {
    const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
}).map((text) => text.textContent)"""

# The least contrast, as WCAG defines it, between any text outside the charts and what lies behind it.
LEAST_CONTRAST = """const light = (colour) => colour.match(/[\\d.]+/g).slice(0, 3).reduce(
    (sum, part, index) => sum + [0.2126, 0.7152, 0.0722][index] * (part / 255) ** 2.2, 0.05);
const behind = (node, colour = getComputedStyle(node).backgroundColor) =>
    colour.endsWith(", 0)") && colour.startsWith("rgba") ? behind(node.parentElement) : colour;
return Math.min(...[...document.querySelectorAll("main :not(svg, svg *, .pen)")].map((node) => {
    const ratio = light(getComputedStyle(node).color) / light(behind(node));
    return Math.max(ratio, 1 / ratio);
}))"""
# The least gap between the settings in two neighbouring headings of the table of methods.
LEAST_GAP = """const boxes = [...document.querySelectorAll(".choice thead small")].map((heading) => {
    const range = document.createRange(), walker = document.createTreeWalker(heading, NodeFilter.SHOW_TEXT);
    const found = [];
    while (walker.nextNode()) {
        range.selectNode(walker.currentNode);
        found.push(...range.getClientRects());
    }
    return [Math.min(...found.map((box) => box.left)), Math.max(...found.map((box) => box.right))];
});
return Math.min(...boxes.slice(1).map(([left], index) => left - boxes[index][1]))"""
SCREENS = pytest.mark.parametrize(
    ("width", "height"), [(1110, 720), (610, 900), (360, 740)], ids=["desktop", "tablet", "phone"]
)


@pytest.fixture(scope="module")
def browser():
    driver = shutil.which("chromedriver")
    assert driver, "these tests need chromium-driver; `ci/setup test` installs it"
    options = webdriver.ChromeOptions()
    for flag in ("headless=new", "no-sandbox", "disable-gpu", "disable-dev-shm-usage"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(service=Service(driver), options=options) as chromium:
        yield chromium


def visit(browser, file, width=1280, height=800):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(file.as_uri())
    return browser


@pytest.fixture
def show(browser, cli, results):
    def load(records, *screen, **named):
        run = results(records)
        cli("report", run)
        return visit(browser, run / "report.html", *screen, **named)

    return load


def assert_legible(page, width):
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    assert page.execute_script(CLIPPED_LABELS) == []
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []
    papers = set()
    for scheme in ("dark", "light"):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        papers.add(page.find_element(By.TAG_NAME, "body").value_of_css_property("background-color"))
        assert page.execute_script(LEAST_CONTRAST) >= 4.5, scheme
    assert len(papers) == 2


@SCREENS
def test_the_first_screen_has_the_table_and_nothing_overflows(show, width, height):
    page = show([*qualified()[:-1], *everything()], width, height)
    table = page.find_element(By.TAG_NAME, "table")
    assert all(words in table.text for words in ("Intel MPI 2021.17", "WRONG", "accumulation", "restart"))
    assert table.rect["y"] + table.rect["height"] <= height
    assert [cell.text[-1] for cell in table.find_elements(By.CLASS_NAME, "best")] == ["*"]
    figures = [row.find_elements(By.XPATH, "*")[2:] for row in table.find_elements(By.TAG_NAME, "tr")]
    assert len({tuple(cell.rect["x"] for cell in row) for row in figures}) == 1
    assert_legible(page, width)
    assert base64.b64decode(page.print_page()).startswith(b"%PDF")


@SCREENS
def test_a_comparison_shows_what_differs_as_text(browser, cli, results, tmp_path, width, height):
    odd = "<img src=x>" + "/long" * 30
    old = results([library("mpi", "Open MPI", "4"), *benchmarks("mpi", 1)[:20], END], "old")
    new = results([library("mpi", "Open MPI", odd), *benchmarks("mpi", 3)[:20], END], "new")
    cli("compare", old, new, "--out", "page")
    page = visit(browser, tmp_path / "page/compare.html", width, height)
    assert page.find_element(By.TAG_NAME, "h1").text == "REGRESSION"
    assert page.find_element(By.TAG_NAME, "tbody").text == f"mpi's version 4 {odd}"
    assert_legible(page, width)


def test_headings_keep_apart_on_a_phone(show):
    records = [
        timing(size=4),
        timing(size=16 << 20),
        accumulation("shm", 9),
        trained("shm", 9),
        *kills("shm", 9),
    ]
    assert show([*records, END], width=390).execute_script(LEAST_GAP) >= 6


def test_tables_filter_and_sort_by_value(show):
    page = show(everything())
    table = page.find_element(By.XPATH, "//details[starts-with(summary, 'Timings')]")
    table.find_element(By.TAG_NAME, "summary").click()
    table.find_element(By.TAG_NAME, "input").send_keys("TCP")
    heading = table.find_element(By.XPATH, ".//button[.='size']")
    heading.click()
    heading.click()
    rows = [row.text.split()[:3] for row in table.find_elements(By.CSS_SELECTOR, "tbody tr:not([hidden])")]
    assert (len(rows), rows[0], rows[3], rows[-1]) == (
        12,
        ["tcp", "32", "MiB"],
        ["tcp", "512", "KiB"],
        ["tcp", "8", "B"],
    )


def test_a_method_has_one_colour_throughout(show):
    pairs = show(everything()).execute_script("""return [...document.querySelectorAll(".legend li")].map(
        (item) => [item.lastChild.textContent.trim(), item.querySelector("path").getAttribute("stroke")])""")
    colours = [(label, colour) for label, colour in pairs if label in ("shm", "tcp", "mpi", "gloo")]
    assert len(colours) > 12
    assert len(set(colours)) == len({colour for _, colour in colours}) == 4


def squares(page):
    return page.execute_script("""return [...document.querySelectorAll(".heat tbody tr")].map(
        (row) => [...row.cells].map((cell) => cell.tagName == "TH" ? cell.textContent : cell.className))""")


def test_the_heat_map_shows_who_sends_what(show):
    odd = '"><img src=x>'
    page = show([*cluster(["a", odd, "c", "d"], slow=odd, corrupt="d"), END])
    assert f"Rejected: {odd} (slow), d (corrupt)." in page.find_element(By.CLASS_NAME, "headline").text
    assert page.find_elements(By.CSS_SELECTOR, "img, .heat button") == []
    assert squares(page) == [
        ["a", "none", "shade0", "shade5", "shade5"],
        [odd, "shade0", "none", "shade0", "shade0"],
        ["c", "shade5", "shade0", "none", "shade5"],
        ["d", "wrong", "wrong", "wrong", "none"],
    ]


def test_one_slow_host_still_shows_among_many(show):
    page = show([*cluster([f"n{number}" for number in range(100)], slow="n40"), END], width=360)
    assert [row[0] for row in squares(page) if set(row[1:]) == {"shade0"}] == ["n39 to n41"]
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360


def test_foreign_text_stays_text(show):
    text = '</svg><img src=x onerror="alert(1)">$^{$'
    shard = {"kind": "shard", "name": "<img>$^{$&amp;", "status": "pass", "seconds": 1}
    records = [check(text, "fail", detail=text, repeat=text, host=text), timing(text), *training(text), shard]
    records.append(library(text, text, text, text, variables={text: text}))
    page = show([{**ENVIRONMENT, "host": text}, *records, {"kind": text, text: text, "status": text}, END])
    assert page.find_elements(By.CSS_SELECTOR, "img, [onerror]") == []
    for part in (".origin", ".detail", "pre", ".legend", ".matrix", ".choice"):
        assert text in page.find_element(By.CSS_SELECTOR, part).text
    assert shard["name"] in page.find_element(By.CSS_SELECTOR, "#shards svg").text
