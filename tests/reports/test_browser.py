"""The page in headless Chromium."""

import base64
import shutil

import pytest
from samples import END, ENVIRONMENT, check, cluster, everything, timing, training
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

CLIPPED_LABELS = """return [...document.querySelectorAll("[role=img] text")].filter((text) => {
    const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
    return inner.left < outer.left - 1 || inner.right > outer.right + 1 || inner.bottom > outer.bottom + 1;
}).map((text) => text.textContent)"""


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


@pytest.fixture
def show(browser, cli, results):
    def load(records, width=1280, height=800):
        run = results(records)
        cli("report", run)
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        browser.get((run / "report.html").as_uri())
        return browser

    return load


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (360, 740)], ids=["desktop", "phone"])
def test_the_first_screen_answers_and_nothing_overflows(show, width, height):
    page = show(everything(), width, height)
    card = page.find_element(By.CLASS_NAME, "verdict")
    assert all(words in card.text for words in ("FAIL", "What failed", "What to do next", "Not tested"))
    assert card.rect["y"] + card.rect["height"] <= height
    assert page.execute_script("return document.documentElement.scrollWidth") <= width
    assert page.execute_script(CLIPPED_LABELS) == []
    assert page.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert page.get_log("browser") == []
    assert base64.b64decode(page.print_page()).startswith(b"%PDF")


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
    page = show([{**ENVIRONMENT, "host": text}, *records, {"kind": text, text: text, "status": text}, END])
    assert page.find_elements(By.CSS_SELECTOR, "img, [onerror]") == []
    for part in (".origin", ".detail", "pre", ".legend", ".matrix"):
        assert text in page.find_element(By.CSS_SELECTOR, part).text
    assert shard["name"] in page.find_element(By.CSS_SELECTOR, "#shards svg").text
