"""The pages in a real browser, opened from disk, and the clips that they play."""

import base64
import json
import math
import random
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from reviews import (
    FORMAT_1,
    SPREADSHEETS,
    WRONG_TABLES,
    contents,
    format_1_project,
    make_terms,
    tiers_of,
    write_run,
)

from gpu_utd import export
from gpu_utd.corpus import decode
from gpu_utd.errors import InputError, UtdWarning
from gpu_utd.output.clips import LEVELS, MU, REEL, Tape, taped
from gpu_utd.output.known import gather
from gpu_utd.output.naming import name_terms
from gpu_utd.output.originals import located
from gpu_utd.output.plots import draw_plots
from gpu_utd.output.report import write_query_page, write_report
from gpu_utd.output.review import read_review
from gpu_utd.output.tables import read_recordings
from gpu_utd.records import SAMPLE_RATE, Corpus, Fact, Gloss, Recording, Translation, Turn

MARKUP = '</script><!--<img src=x onerror="window.ran=1">&amp;$data\''
ARABIC = "ذهب الصياد إلى البحر."
IDS = ("=<img src=x onerror=ran=1> #1 %41 é", "long")
ROWS = [  # term, recording, onset, offset
    (0, 0, 1.0, 1.4),
    (0, 1, 16.2, 16.6),
    (0, 1, 13.0, 13.5),  # across the end of the first reel
    (1, 0, 3.1, 3.9),
    (1, 1, 0.0, 0.7),
    (2, 1, 5.0, 5.2),
    (2, 1, 6.0, 6.2),
]
TERMS = make_terms(IDS, ROWS, [MARKUP, "Béa", "Béa", MARKUP, "Béa", "Béa", None])
TERMS = replace(TERMS, alike=np.array([[2, 1], [0, -1], [0, -1]]))
GLOSSES = [Gloss(0, MARKUP, 0.6), Gloss(0, "mer", 0.25), Gloss(2, "pêcheur", 0.9)]
LISTED = """[...document.querySelectorAll("#terms li")].map((row) => {
  const [name, count] = [row.matches(".unnamed") ? ".number" : "b", ".count"].map((part) => row.querySelector(part));
  return `${name.textContent} ${parseInt(count.textContent)}`;
}).join(", ")"""  # each term's name or number, and its count
LISTEN = """
window.played = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (...given) {
  played.push([this.buffer.sampleRate, given, this.buffer.getChannelData(0)]);
  start.apply(this, given);
};
"""


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Noise, which matches itself at no other time: a faint SPHERE file with a pause, and a WAV over one reel long."""
    folder, random = tmp_path_factory.mktemp("audio"), np.random.default_rng(0)
    short, long = folder / f"{IDS[0]}.sph", folder / "long.wav"
    soundfile.write(short, random.normal(0, 0.002, 5 * SAMPLE_RATE), SAMPLE_RATE, format="NIST")
    soundfile.write(long, random.normal(0, 0.2, 20 * SAMPLE_RATE), SAMPLE_RATE)
    said = (
        Translation(0, 1, "la sœur de l’enfant pêcheur"),
        Translation(12, 13.1, "avant"),
        Translation(13.1, 20, ARABIC),
    )
    return (
        Recording(IDS[0], short, MARKUP, (Turn(0.5, 2.0), Turn(3.0, 4.5)), (Translation(0, math.inf, MARKUP),), 5.0),
        Recording(IDS[1], long, "Béa", (Turn(0.0, 20.0),), said, 20.0),
    )


def tapped(recordings, folder):
    return list(taped(((each.recording, each.samples) for each in decode(Corpus(recordings))), folder))


@pytest.fixture
def run(tmp_path, recordings):
    """A run folder that has been moved, and whose recordings were out of reach once they had been heard."""
    folder = tmp_path / "<b>run&amp;"
    tapes = [tmp_path / f"tape{number}" for number in range(len(recordings))]
    for recording, tape in zip(recordings, tapes, strict=True):
        tapped([recording], tape)
    gone = [replace(each, path=tmp_path / "gone.wav") for each in recordings]
    write_report(folder, gone, TERMS, GLOSSES, tapes)
    write_run(folder, recordings, TERMS, GLOSSES)
    return folder.rename(tmp_path / "moved #2 é?")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=chromium, args=["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
        )


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, none may have failed, run users' markup, or asked for anything outside its folder."""
    context, faults = browser.new_context(offline=True, viewport={"width": 900, "height": 700}), []
    context.set_default_timeout(20_000)
    context.add_init_script(LISTEN)

    def visit(path):
        page, inside = context.new_page(), path.parent.as_uri().removesuffix("/queries") + "/"
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(inside) or faults.append(request.url))
        page.goto(path.as_uri())
        return page

    yield visit
    assert not any(page.evaluate("window.ran ?? document.querySelector('img[src=x]')") for page in context.pages)
    context.close()
    assert faults == []


def heard(page):
    page.wait_for_function("() => played.length")
    rate, given, samples = page.evaluate("played.splice(0, 1).map(([a, b, c]) => [a, b, c.join()])[0]")
    assert (rate, given) == (SAMPLE_RATE, [])
    return np.array(samples.split(","), dtype=float)


def assert_is(samples, recording, onset, offset, pause=(0, 0)):
    source = soundfile.read(recording.path)[0]
    source[round(pause[0] * SAMPLE_RATE) : round(pause[1] * SAMPLE_RATE)] = 0
    expected = source[round(onset * SAMPLE_RATE) : round(offset * SAMPLE_RATE)]
    assert len(samples) == len(expected)
    assert np.corrcoef(samples[32:-32], expected[32:-32])[0, 1] > 0.9995  # the ends are faded
    assert 0.4 < np.abs(samples).max() < 1


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_one_click_or_key_plays_exactly_the_occurrence(visit, run, recordings):
    page, (short, long) = visit(run / "report.html"), recordings
    page.locator(".play").nth(1).click()
    assert_is(heard(page), long, 16.2, 16.6)
    page.locator(".context").first.click()
    assert_is(heard(page), short, 0.5, 3.4, pause=(2.0, 3.0))
    for key, *expected in [
        ("Space", short, 1.0, 1.4),
        ("ArrowDown", long, 16.2, 16.6),
        ("ArrowDown", long, 13.0, 13.5),
        ("c", long, 11.0, 15.5),
        ("n", short, 3.1, 3.9),
        ("ArrowDown", long, 0.0, 0.7),
        ("c", long, 0.0, 2.7),
    ]:
        page.keyboard.press(key)
        assert_is(heard(page), *expected)
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowDown")
    assert_is(heard(page), long, 5.0, 5.2)
    page.click("#play-all")
    assert_is(heard(page), long, 5.0, 5.2)
    assert_is(heard(page), long, 6.0, 6.2)
    page.keyboard.press("ArrowUp")
    page.keyboard.press("a")
    page.click("#play-all:text-is('Stop')")
    assert page.evaluate("[playingAll, player.source]") == [None, None]


def test_text_stays_text_and_can_be_searched_and_sorted(visit, run):
    page = visit(run / "report.html")
    assert page.title() == "Terms in <b>run&amp;" == page.text_content("h1")
    assert texts(page, "#guesses bdi") == [MARKUP, "mer"]
    assert texts(page, "#speakers span") == ["Béa2×", f"{MARKUP}1×"]
    assert texts(page, ".translations p") == [MARKUP, ARABIC, ARABIC]
    assert texts(page, ".place bdi")[:4] == [MARKUP, IDS[0], "0:01.00–0:01.40", "score 0.90"]
    assert texts(page, ".translations p:dir(rtl)") == [ARABIC, ARABIC]
    assert texts(page, "#terms .count") == ["3×", "2×", "2×"]
    assert page.is_hidden("#show-scores")
    page.select_option("#order", "Longest")
    assert texts(page, "#terms .number") == ["1", "0", "2"]
    for search, found in [("PECHEUR", "21"), ("البحر", "0"), ("2", "2"), ("%41", "10"), ("bea", "012"), (".*", "")]:
        page.fill("#search", search)
        assert "".join(texts(page, "#terms .number")) == found
    assert page.inner_text("#nothing h2") == "No term matches"


def test_a_search_marks_and_plays_its_match_and_the_view_survives(visit, run, recordings):
    page = visit(run / "report.html")
    page.fill("#search", "soeur de l'enfant")
    page.keyboard.press("Enter")
    assert_is(heard(page), recordings[1], 0.0, 0.7)
    assert (texts(page, "#terms .count"), texts(page, ".current mark")) == (
        ["1 of 2"],
        ["sœur de l’enfant"],
    )
    assert page.get_attribute("#terms li", "data-group") == "In a quarter or more"
    press(page, "x")
    assert texts(page, "#terms .count") == ["1×"]
    press(page, "Control+z")
    page.fill("#search", "")
    page.focus("#order")
    page.select_option("#order", "Best score")
    assert page.inner_text("#term-number") == "Term 1"
    page.keyboard.press("n")  # with the menu in focus
    page.click("#show-keys")
    page.keyboard.press("Escape")
    page.wait_for_function("() => occurrenceList.hasFocus")
    press(page, "x")
    page.reload()
    assert (page.inner_text("#term-number"), page.input_value("#order")) == ("Term 2", "Best score")
    assert texts(page, ".rejected .number") == ["1"]


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def name(page, term, text):
    page.locator("#terms li").nth(term).click()
    page.fill("#transcription", text)
    page.keyboard.press("Enter")


def words(page):
    return page.evaluate(LISTED)


def save(page, path):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(path)
    return path


def open_table(page, content):
    page.set_input_files("#chosen", {"name": "table.tsv", "mimeType": "text/plain", "buffer": content})
    page.wait_for_function("() => !byId('chosen').value || byId('conflicts').open")


def test_a_review_survives_a_reload_and_reaches_the_exports_and_any_later_run(visit, run, recordings, tmp_path):
    page, other_tab = visit(run / "report.html"), visit(run / "report.html")
    typed = '=xánt "<b>", ماء'
    other_tab.type("#transcription", "two ")
    press(page, "ArrowRight", "ArrowDown", "x", "ArrowDown", "x", "x", "t")
    page.keyboard.type(typed)
    page.reload()
    other_tab.wait_for_selector("#terms b:has-text('xánt')")
    assert other_tab.input_value("#transcription") == "two "
    press(other_tab, "Escape")
    page.bring_to_front()  # a tab behind draws once a second
    assert (page.input_value("#transcription"), texts(page, ".rejected .number")) == (typed, ["2"])
    assert page.inner_text("#named") == "1 word named, 3.9% of the speech"
    table = save(page, run / "review.tsv")
    assert page.is_visible("#unsaved")  # until the person has seen the file
    page.click("text=It is there")
    assert page.is_hidden("#unsaved")
    export(run)
    assert tiers_of(run, "long")["terms"] == [(0.0, 0.7, "1"), (5.0, 5.2, "2"), (6.0, 6.2, "2"), (13.0, 13.5, typed)]

    copy = visit(shutil.copytree(run, tmp_path / "copy") / "report.html")
    name(copy, 0, "copied")
    page.reload()
    assert (words(page), words(copy)) == (f"{typed} 2, 1 2, 2 2", "copied 3, 1 2, 2 2")
    page.bring_to_front()
    page.click("text=Add it here")
    page.click("text=Take the other side for all")
    page.wait_for_selector("#terms b:text-is('copied')")

    # A run in the same folder, with other terms and a corrected table, keeps the work that was not saved.
    press(page, "Control+z")
    name(page, 2, "unsaved")
    table.write_bytes(table.read_bytes().replace("xánt".encode(), b"xant"))
    rows = [(0, 1, 5, 5.25), (0, 1, 6, 6.2), (1, 1, 13.05, 13.5), (1, 1, 16.2, 16.65), (1, 1, 2, 2.4), (2, 1, 8, 9)]
    write_report(run, recordings, make_terms(IDS, rows), review=read_review(table, {})[0])
    page.reload()
    assert words(page) == f"unsaved 2, {typed.replace('á', 'a')} 3, 2 1"


def test_typing_outside_the_box_changes_nothing(visit, run):
    page = visit(run / "report.html")
    for word in ("nx", "exa", "xylo", "axe", "box", "xana", "pax", "xata"):
        press(page, "ArrowRight")
        page.keyboard.type(word)
        assert words(page) == "0 3, 1 2, 2 2"


def test_terms_merge_split_and_undo(visit, run):
    page = visit(run / "report.html")
    name(page, 0, "mai")
    page.click("#alike .act >> nth=0")
    assert words(page) == "mai 5, 1 2"
    name(page, 1, "mai")
    assert (words(page), texts(page, "#parts bdi")) == ("mai 7", ["Term 0", "Term 1", "Term 2"])
    page.click("#parts .act >> nth=2")
    assert words(page) == "mai 5, 2 2"
    name(page, 1, "")
    page.click(".tick >> nth=1")
    page.click("#split")
    page.keyboard.type("ke\n")
    page.wait_for_selector("#terms b:text-is('ke')")
    assert words(page) == "mai 5, 2 1, ke 1"
    name(page, 1, "na")
    for after in ("mai 5, 2 0, ke 1", "mai 5, 2 1, ke 1"):
        page.click("#reject-all")
        assert words(page) == after
    page.reload()
    press(page, *["Control+z"] * 3)
    for before in ("mai 5, 2 2", "mai 7", "mai 5, 1 2", "mai 3, 1 2, 2 2", "0 3, 1 2, 2 2"):
        press(page, "Control+z")
        assert words(page) == before
    assert page.is_disabled("#undo")


def test_a_rejection_is_never_lost_in_silence(visit, run):
    page = visit(run / "report.html")
    page.click("#reject-all")
    name(page, 0, "mai")
    assert (words(page), "Restore an occurrence" in page.inner_text("#notice")) == ("0 0, 1 2, 2 2", True)
    page.evaluate(
        "transcribe([lexicon.at(1), lexicon.at(0)], 'na'), split(lexicon.at(2), [lexicon.occurrences[5]], 'ke')"
    )
    assert words(page) == "0 0, ke 1, na 2, 2 1"
    page.click("#terms li:has(b:text-is('ke'))")
    page.click(".reject")
    assert (words(page), page.inner_text("#notice")) == ("0 0, na 2, 2 2", "It is back in Term 2.")


def test_an_edge_is_dragged_heard_and_exported(visit, run, recordings):
    page = visit(run / "report.html")
    page.locator("#occurrences li").nth(2).locator(".number").click()
    heard(page)
    box, whole = (page.locator(f".current {part}").bounding_box() for part in ("[data-edge=end]", ".sound"))
    page.mouse.move(x := box["x"] + box["width"] / 2, y := box["y"] + 20)
    page.mouse.down()
    page.mouse.move(x + whole["width"] / 8, y)  # of 0.8 s
    page.mouse.up()
    assert_is(heard(page), recordings[1], 13.0, 13.6)
    press(page, "Tab", "ArrowLeft", "ArrowLeft")
    name(page, 0, "mai")
    press(page, "g", *"eau", "Enter")
    export(run, review=save(page, run / "review.tsv"))
    assert [tiers_of(run, "long")[tier][-2] for tier in ("terms", "glosses")] == [
        (12.98, 13.6, "mai"),
        (12.98, 13.6, "eau"),
    ]


def test_an_opened_table_brings_what_changed_in_it_and_asks_only_where_both_sides_did(visit, run):
    page = visit(run / "report.html")
    for term, text in enumerate(("aa", "bb", "cc")):
        name(page, term, text)
    press(page, "ArrowRight", "x")
    saved = save(page, run / "review.tsv").read_bytes()
    page.click(".rejected .reject")
    name(page, 1, "")
    open_table(page, saved)
    assert words(page) == "aa 3, 1 2, cc 2"
    open_table(page, saved.replace(b"\taa\t", b"\tAA\t"))
    assert words(page) == "AA 3, 1 2, cc 2"
    open_table(page, saved.replace(b"\taa\t", b"\tAA\t").replace(b"\tbb\t", b"\tBB\t"))
    assert texts(page, "#questions bdi") == ["This page: neither named nor rejected", "table.tsv: “BB”"]
    page.check("#questions input >> nth=1")
    page.click("text=Apply")
    page.wait_for_selector("#terms b:text-is('BB')")
    lines = save(page, run / "review.tsv").read_bytes().splitlines(keepends=True)
    open_table(page, b"".join(line for line in lines if b"\tcc\t" not in line))
    assert words(page) == "AA 3, BB 2, 2 2"


def test_the_page_reads_and_refuses_the_tables_that_export_does(visit, run):
    page = visit(run / "report.html")
    read = "bytes => { try { return [...readTable(Uint8Array.from(bytes), '')[0]] } catch (e) { return e.message } }"
    expected = [["1000 1400 20 long", '[["é, à",1,1,0,""]]'], ["13000 13500 20 long", '[["",0,1,0,""]]']]
    for content in SPREADSHEETS:
        assert page.evaluate(read, list(content)) == expected
    for content, message in WRONG_TABLES:
        assert message in page.evaluate(read, list(content))
    open_table(page, WRONG_TABLES[0][0])
    assert "lost letters" in page.inner_text("#refused")


def test_the_page_names_terms_as_export_does(visit, tmp_path, recordings):
    chance = random.Random(0)

    def span():
        return (onset := chance.randrange(60)) / 10, (onset + chance.choice([2, 3, 3, 4, 12])) / 10

    terms = make_terms(IDS, sorted((chance.randrange(4), 1, *span()) for _ in range(20)))
    page = visit(write_report(tmp_path, recordings, terms))
    shown = """facts => {
      const recording = recordings.get("long");
      const fact = ([start, end, name, verdict, heard, alone]) =>
        ({ recording, start, end, name, verdict, heard, alone });
      journal.review = reviewOf(facts.map(fact));
      lexicon.update();
      return lexicon.occurrences.filter((each) => !each.rejected).map((each) => [each.start, each.end, each.name]);
    }"""
    for _ in range(60):
        spans = {span() for _ in range(chance.randrange(25))}
        said = [(chance.choice(["", "a", "a", "b"]), *(chance.random() < p for p in (0.7, 0.4, 0.1))) for _ in spans]
        facts = [(*times, *rest) for times, rest in zip(sorted(spans), said, strict=True)]
        expected = name_terms(terms, [Fact("long", *fact) for fact in facts]).occurrences
        found = page.evaluate(shown, [[round(1000 * a), round(1000 * b), *rest] for a, b, *rest in facts])
        assert sorted(found) == sorted([each.start, each.end, each.name] for each in expected if each)


@pytest.fixture
def after_format_1(tmp_path):
    """A report with other terms in the place of a format 1 report, whose review was never saved."""
    (run := format_1_project(tmp_path)).joinpath("review.tsv").unlink()
    recordings = located(read_recordings(run), run)
    terms = make_terms([each.id for each in recordings], [(0, 1, 0.97, 1.2), (0, 1, 2.6, 2.85), (0, 2, 1, 1.2)])
    return write_report(run, recordings, terms, earlier=gather(None, recordings, [run]).earlier)


FORMAT_1_STORAGE = f"Object.assign(localStorage, {(FORMAT_1 / 'storage.json').read_text(encoding='utf-8')}).length"
FORMAT_1_WORDS = "unsaved word 3, ˈlaɪthaʊs 2, -ŋɔ́ 2"


def test_work_that_a_format_1_report_left_in_the_browser_is_taken_up_once(visit, after_format_1):
    page = visit(after_format_1)
    open_table(page, (FORMAT_1 / "review.tsv").read_bytes())
    assert words(page) == "0 3, ˈlaɪthaʊs 2, -ŋɔ́ 2"
    page.evaluate(f"localStorage.clear(); {FORMAT_1_STORAGE}")
    page.reload()
    page.wait_for_selector("#notice:has-text('earlier report')")
    assert words(page) == FORMAT_1_WORDS
    name(page, 0, "")
    page.reload()
    assert words(page).startswith("0 3")


def test_both_lists_have_room_on_a_small_screen(visit, run):
    page = visit(run / "report.html")
    for width, height in [(667, 375), (375, 667), (768, 1024)]:
        page.set_viewport_size({"width": width, "height": height})
        assert page.locator("#lexicon .scroll").bounding_box()["height"] > 120
        assert page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]") == [width, height]
        page.click(".reject >> nth=2")
    assert words(page).startswith("0 2")


def test_a_spectrogram_shows_a_tone_at_its_time_and_pitch(visit, tmp_path):
    time = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    soundfile.write(path := tmp_path / "tone.wav", 0.5 * np.sin(2 * np.pi * 1500 * time) * (time > 0.5), SAMPLE_RATE)
    page = visit(write_report(tmp_path / "run", [Recording("tone", path)], make_terms(["tone"], [(0, 0, 0.3, 0.7)])))
    canvas = page.wait_for_selector("canvas[width]")
    pixels = canvas.evaluate("c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.join()")
    ink = np.array(pixels.split(","), dtype=int).reshape(96, -1, 4)[::-1, :, 3]
    middle = ink.shape[1] // 2
    assert ink[:, middle + 20].argmax() * 6000 / 96 == 1500
    assert ink[:, : middle - 5].max() == 0 < ink[:, -5].max() < ink[:, middle + 20].max() / 2


def test_long_lists_are_made_as_they_are_reached(visit, tmp_path, recordings):
    rows = [(term, 1, 1.0, 1.3) for term in [0] * 100 + list(range(1, 10_000))]
    page = visit(write_report(tmp_path, recordings, make_terms(IDS, rows)))
    assert page.locator("li").count() < 200
    while (made := page.locator("#occurrences li").count()) < 100:
        page.locator("#occurrences li").last.scroll_into_view_if_needed()
        page.wait_for_selector(f"#occurrences li:nth-child({made + 1})")
    page.fill("#search", "9999")
    assert (page.inner_text("#found"), page.inner_text("#term-number")) == ("1 of 10,000 terms", "Term 9999")
    page.fill("#search", "")
    assert page.locator("li").count() < 200 and page.inner_text("[aria-selected=true] .number") == "9999"
    page.locator("#terms li").first.scroll_into_view_if_needed()
    page.wait_for_selector("#terms .number:text-is('9900')", state="attached")


def test_a_report_without_terms_says_so_and_shows_its_plots(visit, tmp_path, recordings):
    for file, image in draw_plots([{"pairs": 5, "ned": 0.2, "first_pair_ned": 0.2, "coverage": 0.1}], 0).items():
        (tmp_path / file).write_bytes(image)
    metrics = {"pairs": {"ned": 0.2, "coverage": 0.1}}
    page = visit(write_report(tmp_path, recordings, make_terms(IDS, []), metrics=metrics))
    assert page.inner_text("#nothing h2") == "No terms were found"
    for key in ["Space", "ArrowDown", "x", "a"]:
        page.keyboard.press(key)
    page.click("#show-scores")
    assert "NED 20.0" in page.inner_text("#scores")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]


def test_a_report_without_its_clips_says_so(visit, run):
    shutil.rmtree(run / "clips")
    page = visit(run / "report.html")
    page.wait_for_selector("#notice:has-text('beside its clips folder')")


def test_a_browser_that_keeps_nothing_is_named_and_any_alphabet_works_the_keys(visit, run):
    page = visit(run / "report.html")
    page.evaluate("() => { Storage.prototype.setItem = () => { throw new Error('full'); }; }")
    page.dispatch_event("#terms li", "keydown", {"key": "ч", "code": "KeyX"})
    assert "will not keep your work" in page.inner_text("#offers")
    assert texts(page, ".rejected .number") == ["1"]


def test_a_query_page_holds_its_own_sound_and_none_from_outside_the_speech(visit, tmp_path, recordings):
    short, long = recordings
    query, lost = (replace(short, id="long"), 2.2, 2.6), replace(long, path=tmp_path / "gone.wav")
    hits = TERMS.fragments[np.array([0, 1])], np.array([0.9, 0.8])
    with pytest.warns(UtdWarning, match="no sound for long: .*gone.wav"):
        path = write_query_page(tmp_path / "q.html", query, [short, lost], *hits)
    with pytest.raises(InputError, match="is left as it was"):
        write_query_page(path, query, [short, lost], *hits)
    assert list(tmp_path.iterdir()) == [path]
    assert not any(str(folder) in path.read_text(encoding="utf-8") for folder in (tmp_path, short.path.parent))
    page = visit(path)
    assert texts(page, "#occurrences .number") == ["Query", "1", "2"]
    for key, *expected in [("c", short, 2.2, 2.6), ("ArrowDown", short, 1.0, 1.4), ("c", short, 0.5, 3.4, (2.0, 3.0))]:
        page.keyboard.press(key)
        assert_is(heard(page), *expected)
    page.locator(".play").last.click()
    page.wait_for_selector("#notice:has-text('has no sound')")


@pytest.fixture
def query(run, recordings):
    hits = make_terms(IDS, [(0, 1, 5.0, 5.2), (0, 1, 9.0, 9.3), (0, 1, 10.0, 10.3)])
    asked = recordings[1], 8.0, 8.3
    return write_query_page(
        run / "queries/q.html", asked, recordings, hits.fragments, hits.score, report="../report.html"
    )


def test_a_querys_hits_reach_the_review(visit, query):
    page = visit(query)
    press(page, "t", *"mai", "Enter", "ArrowDown", "ArrowDown", "x")
    page.click("#send")
    page.wait_for_selector("#terms b:text-is('mai')")
    assert (words(page), page.input_value("#transcription")) == ("0 3, 1 2, 2 1, mai 3", "mai")
    assert page.locator(".rejected").count() == 1 and page.inner_text("#offers") == ""


@pytest.mark.skipif(not shutil.which("firefox-esr"), reason="firefox-esr is not on PATH")
def test_firefox_does_the_same(run, query, after_format_1, tmp_path):
    marionette = pytest.importorskip("marionette_driver")
    from marionette_driver.marionette import Marionette

    (downloads := tmp_path / "downloads").mkdir()
    quiet = {"network.dns.disabled": True, "network.proxy.type": 0, "network.manage-offline-status": False}
    prefs = quiet | {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    firefox = Marionette(
        bin=shutil.which("firefox-esr"), headless=True, port=0, prefs=prefs, gecko_log=str(tmp_path / "log")
    )

    def run_js(code):
        return firefox.execute_script(f"return {code}", sandbox=None)

    def until(code):
        return marionette.Wait(firefox, timeout=20, interval=0.02).until(lambda _: run_js(code), message=code)

    def keys(text):
        firefox.actions.sequence("key", "keyboard").send_keys(text).perform()

    enter, down = marionette.keys.Keys.ENTER, marionette.keys.Keys.ARROW_DOWN
    try:
        firefox.start_session()
        firefox.navigate((run / "report.html").as_uri())
        until(
            "document.querySelector('canvas[width]')?.getContext('2d').getImageData(150, 0, 1, 96).data.some(Boolean)"
        )
        run_js(f"(() => {{ {LISTEN} }})()")
        keys(f"tŋá{enter}{down}x")
        assert until("played[0]?.[2].length") == 0.4 * SAMPLE_RATE
        firefox.navigate(query.as_uri())
        keys(f"tmai{enter}")
        firefox.find_element("id", "send").click()
        until(f"{LISTED} === 'ŋá 2, 1 2, 2 1, mai 4'")
        keys("s")
        table = downloads / "review.tsv"
        marionette.Wait(firefox, timeout=20).until(lambda _: table.exists() and table.stat().st_size)
        assert export(run, review=table).words == 2
        table.write_bytes(table.read_bytes().replace(b"\tmai\t", b"\tmay\t"))
        run_js("document.getElementById('chosen').hidden = false")  # or Marionette would not reach it
        firefox.find_element("id", "chosen").send_keys(str(table))
        until(f"{LISTED}.endsWith('may 4')")
        firefox.navigate(after_format_1.as_uri())
        run_js(FORMAT_1_STORAGE)
        firefox.refresh()
        until(f"{LISTED} === {json.dumps(FORMAT_1_WORDS)}")
    finally:
        firefox.cleanup()


@given(st.lists(st.integers(0, REEL + 5) | st.just(REEL), max_size=3), st.sampled_from([1e-3, 0.2, 30.0]))
def test_the_tape_gives_back_each_stretch(lengths, loudness):
    reels, random = {}, np.random.default_rng(0)
    tape = Tape(reels.__setitem__)
    stretches = [(n * 2 * REEL, random.normal(0, loudness, size).astype(np.float32)) for n, size in enumerate(lengths)]
    tape.add("a", stretches)
    tape.end_reel()
    codes = [np.frombuffer(base64.b64decode(reels[number].split(b'"')[1]), np.int8) for number in range(len(reels))]
    assert all(len(reel) == REEL for reel in codes[:-1])
    levels = np.concatenate([[], *codes]) / LEVELS
    peak = max((np.abs(samples).max(initial=0) for _, samples in stretches), default=0)
    restored = peak * np.sign(levels) * ((1 + MU) ** np.abs(levels) - 1) / MU
    filled = [stretch for stretch in stretches if len(stretch[1])]
    for (first, samples), (start, length, place) in zip(filled, tape.index["a"], strict=True):
        assert (start, length) == (first, len(samples))
        assert np.allclose(restored[place : place + length], samples, rtol=0.023, atol=1e-4 * peak)


def test_taping_changes_neither_the_samples_nor_the_clips_that_came_from_an_older_tape(run, recordings, tmp_path):
    before = contents(run)
    for (_, samples), fresh in zip(
        tapped(recordings[1:], tmp_path / "tape0"), decode(Corpus(recordings[1:])), strict=True
    ):
        assert np.array_equal(samples, fresh.samples)
    assert contents(run) == before


def test_a_tape_that_is_cut_short_is_made_again_from_the_recording(run, recordings, tmp_path):
    before = contents(run / "clips")
    (reel := tmp_path / "tape1/0").unlink()
    reel.write_text("takeReel(")
    write_report(run, recordings, TERMS, GLOSSES, [tmp_path / "tape0", tmp_path / "tape1"])
    assert contents(run / "clips") == before


def test_the_clips_hold_no_sound_that_the_run_left_out(recordings, tmp_path):
    short, long = recordings
    tapped(recordings, tmp_path / "tape")
    write_report(tmp_path, [replace(long, speech=(Turn(1, 2),))], make_terms(IDS[1:], []), tapes=[tmp_path / "tape"])
    (reel,) = (tmp_path / "clips").iterdir()
    sounding = np.flatnonzero(np.frombuffer(base64.b64decode(reel.read_bytes().split(b'"')[1]), np.int8))
    assert (sounding[0], sounding[-1] + 1) == ((short.speech_seconds + 1) * SAMPLE_RATE, 5 * SAMPLE_RATE)


def test_a_new_report_replaces_the_old_clips_and_no_other_file(run):
    (own := run / "clips" / "mine.js").write_text("mine")
    write_report(run, [], make_terms([], []))
    assert list((run / "clips").iterdir()) == [own]
