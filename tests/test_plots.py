from matplotlib.figure import Figure

from gpu_utd.output.plots import draw_plots


def point(pairs, coverage, ned):
    return {"pairs": pairs, "score": 0.5, "coverage": coverage, "ned": ned, "first_pair_ned": ned}


def test_both_plots_show_the_curve_and_the_trusted_point(monkeypatch):
    drawn, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda self, *a, **k: (drawn.append(self.axes[0]), save(self, *a, **k)))
    images = draw_plots([point(1, 0.0, None), point(10, 0.25, 0.125), point(1000, 0.75, 0.5)], trusted=10)

    assert [*images] == ["ned_coverage.png", "ned_pairs.png"]
    assert all(image.startswith(b"\x89PNG") for image in images.values())
    by_coverage, by_pairs = drawn
    assert by_coverage.lines[0].get_xydata().tolist() == [[25, 12.5], [75, 50]]
    assert by_pairs.lines[0].get_xydata().tolist() == [[10, 12.5], [1000, 50]]
    assert by_pairs.lines[-1].get_xydata().tolist() == [[10, 12.5]]
    assert by_pairs.get_xscale() == "log"


def test_a_curve_with_no_ned_gives_no_plots():
    assert draw_plots([], 0) == draw_plots([point(1, 0.0, None)], 1) == {}
