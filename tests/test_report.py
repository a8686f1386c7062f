"""The pages in a real browser, opened from disk, and the clips that they play."""

import base64
import math
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from test_export import contents, make_terms, tiers_of, write_run

from gpu_utd.corpus import decode
from gpu_utd.errors import UtdWarning
from gpu_utd.output.export import export
from gpu_utd.output.plots import write_plots
from gpu_utd.output.report import taped, write_listening_page, write_report
from gpu_utd.output.report.tape import LEVELS, MU, REEL, Tape
from gpu_utd.records import SAMPLE_RATE, Corpus, Gloss, Recording, Translation, Turn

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
GLOSSES = [Gloss(0, MARKUP, 0.6), Gloss(0, "mer", 0.25), Gloss(2, "pêcheur", 0.9)]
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
    said = (Translation(0, 1, "un pêcheur"), Translation(12, 13.1, "avant"), Translation(13.1, 20, ARABIC))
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
    write_report(folder, gone, TERMS, GLOSSES, tapes, warnings=[MARKUP])
    write_run(folder, recordings, TERMS, GLOSSES)
    return folder.rename(tmp_path / "moved #2 é?")


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser):
    """Opens a page. Afterwards, none may have failed, run users' markup, or asked for anything outside its folder."""
    context, faults = browser.new_context(offline=True), []
    context.set_default_timeout(20_000)
    context.add_init_script(LISTEN)

    def visit(path):
        page, inside = context.new_page(), path.parent.as_uri() + "/"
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
    assert_is(heard(page), short, 0.4, 3.4, pause=(2.1, 2.9))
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


def test_text_stays_text_and_can_be_searched_and_sorted(visit, run):
    page = visit(run / "report.html")
    assert page.title() == "Terms in <b>run&amp;" == page.text_content("h1")
    assert texts(page, "#glosses bdi") == [MARKUP, "mer"]
    assert texts(page, "#speakers span") == ["Béa2×", f"{MARKUP}1×"]
    assert texts(page, ".translations p") == [MARKUP, ARABIC, ARABIC]
    assert texts(page, ".place bdi")[:4] == [MARKUP, IDS[0], "0:01.00–0:01.40", "score 0.90"]
    assert texts(page, "#warnings p") == [MARKUP]
    assert texts(page, ".translations p:dir(rtl)") == [ARABIC, ARABIC]
    assert texts(page, "#terms .count") == ["3×", "2×", "2×"]
    assert page.is_hidden("#show-scores")
    page.select_option("#order", "Longest")
    assert texts(page, "#terms .number") == ["1", "0", "2"]
    for search, found in [("PECHEUR", "21"), ("البحر", "0"), ("2", "2"), ("%41", "10"), ("bea", "102"), (".*", "")]:
        page.fill("#search", search)
        assert "".join(texts(page, "#terms .number")) == found
    assert page.inner_text("#nothing h2") == "No term matches"


def test_a_review_survives_a_reload_and_reaches_the_exports(visit, run, recordings, tmp_path):
    page, other_tab = visit(run / "report.html"), visit(run / "report.html")
    typed = '=xánt "<b>", ماء'
    for key in ["ArrowRight", "ArrowDown", "x", "ArrowDown", "x", "x", "t"]:
        page.keyboard.press(key)
    page.keyboard.type(typed)
    page.reload()
    other_tab.wait_for_function("text => byId('transcription').value === text", arg=typed)
    assert page.input_value("#transcription") == typed
    assert texts(page, ".rejected .number") == ["2"]
    with page.expect_download() as download:
        page.keyboard.press("s")
    download.value.save_as(table := run / download.value.suggested_filename)
    assert "\t\"'=xánt" in table.read_text(encoding="utf-8")
    export(run)
    assert tiers_of(run, "long")["terms"] == [(0.0, 0.7, "1"), (5.0, 5.2, "2"), (6.0, 6.2, "2"), (13.0, 13.5, typed)]

    page.evaluate("localStorage.clear()")  # as on another computer
    page.reload()
    assert texts(page, ".rejected") == []
    page.set_input_files("#chosen", table)
    page.wait_for_selector(".rejected")
    assert (page.input_value("#transcription"), texts(page, ".rejected .number")) == (typed, ["2"])

    another = visit(write_report(tmp_path / "another", recordings, make_terms(IDS, ROWS[:-1])))
    another.set_input_files("#chosen", table)
    another.wait_for_selector("#notice:has-text('made for another run')")
    assert (another.input_value("#transcription"), texts(another, ".rejected")) == ("", [])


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


def test_a_report_without_terms_says_so_and_shows_its_plots(visit, tmp_path, recordings):
    write_plots(tmp_path, [{"pairs": 5, "ned": 0.2, "first_pair_ned": 0.2, "coverage": 0.1}], 0)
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
    assert "will not keep your work" in page.inner_text("#notice")
    assert texts(page, ".rejected .number") == ["1"]


def test_a_listening_page_holds_its_own_sound_and_the_query(visit, tmp_path, recordings):
    short, long = recordings
    namesake, lost = replace(short, id="long"), replace(short, path=tmp_path / "gone.wav")
    matches = TERMS.fragments[np.array([1, 2, 0])], np.array([0.9, 0.8, 0.7])
    with pytest.warns(UtdWarning, match="no sound for .*gone.wav"):
        path = write_listening_page(tmp_path / "q.html", MARKUP, [lost, long], *matches, query=(namesake, 2.2, 2.6))
    assert list(tmp_path.iterdir()) == [path]
    page = visit(path)
    assert page.title() == MARKUP
    assert texts(page, "#occurrences .number") == ["Query", "1", "2", "3"]
    assert page.is_hidden("#save")
    for key, *expected in [("Space", short, 2.2, 2.6), ("ArrowDown", long, 16.2, 16.6), ("c", long, 14.2, 18.6)]:
        page.keyboard.press(key)
        assert_is(heard(page), *expected)
    page.locator(".play").last.click()
    page.wait_for_selector("#notice:has-text('has no sound')")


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
    for (first, samples), (start, length, place) in zip(filled, tape.stretches["a"], strict=True):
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


def test_a_new_report_replaces_the_old_clips_and_no_other_file(run, recordings):
    (own := run / "clips" / "mine.js").write_text("mine")
    write_report(run, recordings, make_terms(IDS, []))
    assert list((run / "clips").iterdir()) == [own]
