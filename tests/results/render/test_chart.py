import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mlperf_harness.results.render.axis import fit
from mlperf_harness.results.render.chart import Axis, Chart, Marker, Point, Trace, figure
from results.render.parsed_page import HOSTILE, Page

SCALES = st.sampled_from(["linear", "log"])


def drawn(points, kind="line", x="linear", y="linear", markers=(), dashed=False):
    trace = Trace("", tuple(Point(*point) for point in points), kind, dashed)
    return figure(Chart("Title", Axis("across", x), Axis("up", y), (trace,), markers))


def vertices(html):
    [line] = Page(html).all("polyline")
    return [tuple(map(float, place.split(","))) for place in line["points"].split()]


def paths(html, style):
    return [path["d"] for path in Page(html).all("path") if path.get("class") == style]


@pytest.mark.parametrize(("scale", "values"), [("linear", (1, 2, 3)), ("log", (1, 10, 100))])
def test_equal_steps_are_equal_distances_and_larger_is_up(scale, values):
    (x0, y0), (x1, y1), (x2, y2) = vertices(drawn(zip(values, values, strict=True), x=scale, y=scale))
    assert x0 < x1 == pytest.approx((x0 + x2) / 2, abs=0.1)
    assert y0 > y1 == pytest.approx((y0 + y2) / 2, abs=0.1)


def test_a_marker_stands_at_its_value():
    html = drawn([(1, 1), (4, 2), (9, 3)], markers=(Marker("L2", 4),))
    assert paths(html, "marker")[0].startswith(f"M{vertices(html)[1][0]} ")


def test_points_that_a_log_axis_cannot_hold_are_counted():
    html = drawn([(1, 0), (2, -1), (3, 1), (4, 2)], y="log")
    assert len(vertices(html)) == 2
    assert "Not shown: 2 of 4 points" in html


def test_a_chart_without_points_says_so():
    assert "nothing to plot" in drawn([])


def test_bars_start_from_zero():
    bars = paths(drawn([(1, 10), (2, 20), (3, 0)], "bars"), "bar")
    short, tall = (re.match(r"M\S+ ([\d.]+)V([\d.]+)", bar).groups() for bar in bars)
    assert float(tall[0]) - float(tall[1]) == pytest.approx(2 * (float(short[0]) - float(short[1])), abs=0.2)


def test_an_error_bar_spans_its_interval_and_a_line_can_be_dashed():
    html = drawn([(1, 1), (2, 2, 1, 3), (3, 3)], dashed=True)
    (_, low), (x, _), (_, high) = vertices(html)
    assert paths(html, "error") == [f"M{x} {low}m-4 0h8m-4 0V{high}m-4 0h8"]
    assert "dashed" in Page(html).all("polyline")[0]["class"]


@pytest.mark.parametrize(
    ("scale", "values", "labels"),
    [
        ("linear", [0.1, 0.5], ["0.1", "0.2", "0.3", "0.4", "0.5"]),
        ("linear", [1, 2], ["1", "2"]),
        ("linear", [0, 40000], ["0", "10k", "20k", "30k", "40k"]),
        ("log", [0.01, 10], ["0.01", "0.1", "1", "10"]),
        ("log", [512, 1024, 2048], ["512", "1Ki", "2Ki"]),
    ],
)
def test_ticks_are_round(scale, values, labels):
    assert [label for _, label in fit(Axis("", scale), values).ticks] == labels


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.tuples(st.floats(), st.floats()), min_size=1, max_size=5),
    st.sampled_from(["line", "scatter", "bars"]),
    SCALES,
    SCALES,
)
@example([(0, 0)], "bars", "linear", "linear")
@example([(5, 5), (5, 5)], "line", "log", "log")
@example([(-1e300, 1e300), (1e300, 1e-300)], "bars", "linear", "log")
@example([(1e-300, 5e-324), (1e300, 0)], "bars", "log", "linear")
@example([(1, 1), (1 + 2e-16, 1 + 1e-8)], "line", "linear", "linear")
def test_any_numbers_are_drawn_inside_the_frame(points, kind, x, y):
    page = Page(drawn(points, kind, x, y))
    geometry = " ".join(shape.get("d") or shape.get("points", "") for _, shape in page.elements)
    assert not re.search("nan|inf|e", geometry)
    assert all(abs(float(value)) <= 460 for value in re.findall(r"\d+\.?\d*", geometry))
    assert geometry.strip() or "nothing to plot" in page.text


def test_labels_stay_text():
    trace = Trace(HOSTILE, (Point(1, 1),))
    page = Page(figure(Chart(HOSTILE, Axis(HOSTILE), Axis(HOSTILE), (trace,), (Marker(HOSTILE, 1),))))
    assert not page.all("script")
    assert page.text.count("<script>") == 5
