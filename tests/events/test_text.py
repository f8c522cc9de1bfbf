import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.events import Events, open_recording

from ..datasets import builders


def read(tmp_path, text, **options):
    (tmp_path / "a.txt").write_bytes(text.encode())
    events = Events.concatenate(open_recording(tmp_path / "a.txt", **options).chunks())
    return np.column_stack([events.t, events.x, events.y, events.p]).tolist()


def lines(pattern, events):
    return "".join(
        pattern.format(t=t, s=f"{t // 10**6}.{t % 10**6:06}", x=x, y=y, p=p, sign=2 * p - 1) for t, x, y, p in events
    )


STYLES = [
    ("", "{t},{x},{y},{p}\n"),
    ("", "{s} {x} {y} {p}\n"),
    ("346 260\n", "{s}000  {x} {y} {p}\n"),
    ("\ufeffX;Y;Polarity;Timestamp\r\n", "{x};{y};{sign:+};{t};\r\n"),
    ("# Recorded on Monday\n# p\ty\tx\tt\n", "{sign}\t{y}\t{x}\t{s}\n\n"),
    ("Camera 2, north gate\n\nTime (µs),x,y,pol\n", "{t}, {x}, {y}, {p}\n,,,\n"),
    ('"","time [ns]","x","y","p"\n', '"7","{t}000","{x}","{y}","{p}"\n'),
    ("t (s),x,y,p\r", "{s},{x}.0,{y}.0,{p}.0\r"),
]


@pytest.mark.parametrize(("top", "pattern"), STYLES)
@pytest.mark.parametrize(("count", "start_us"), [(1, 0), (400, builders.UNIX_US)], ids=["short", "long, Unix time"])
def test_text_as_people_save_it_gives_the_clean_events(tmp_path, top, pattern, count, start_us):
    events = [list(row) for row in builders.clip(start_us=start_us, per_frame=count).events.tolist()]
    assert read(tmp_path, top + lines(pattern, events)) == events


def test_decimal_commas_words_and_a_size_line_are_understood(tmp_path):
    text = "% geometry 64x48\nt;x;y;p\n0,25;4;1;ON\n0,5;0;2;False\n"
    assert read(tmp_path, text) == [[250_000, 4, 1, 1], [500_000, 0, 2, 0]]
    assert open_recording(tmp_path / "a.txt").sensor_size == (64, 48)


@pytest.mark.parametrize(
    ("pattern", "cause", "options"),
    [
        ("{x},{y},{p},{t}\n", "column 4 is not a polarity.*--columns", {"columns": "x,y,p,t"}),
        ("{x},{y},{t},{p}\n", "column 3 looks like the time.*--columns", {"columns": "xytp"}),
        ("9,{t},{x},{y},{p}\n", "5 columns.*--columns", {"columns": "camera,t,x,y,p"}),
        ("{t}.25,{x},{y},{p}\n", "do not look like seconds.*--time-unit", {"time_unit": "us"}),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(tmp_path, pattern, cause, options):
    events = [list(row) for row in builders.clip(period_us=500, per_frame=50).events.tolist()]
    with pytest.raises(InputError, match=cause):
        read(tmp_path, lines(pattern, events))
    assert read(tmp_path, lines(pattern, events), **options) == events


def test_an_array_in_another_order_is_refused_too(tmp_path):
    events = builders.clip(period_us=500).events
    np.save(tmp_path / "a.npy", np.column_stack([events[name] for name in "xytp"]))
    with pytest.raises(InputError, match="column 3 looks like the time"):
        open_recording(tmp_path / "a.npy")
    assert np.array_equal(open_recording(tmp_path / "a.npy", columns="xytp").window(0, 9999).t, events["t"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3,1\n2,2,3", "line 2: expected 4"),
        ("1,2,3,1\n2,two,3,1\n", "line 2: 'two'"),
        ("t,x,y,p\n#DIV/0!,2,3,1\n2,2,3,1\n", "line 2: '#DIV/0!'"),
        ("1,2,3,1\n" * 9000 + "#####,2,3,1\n", "line 9001: '#####'"),
        ("a,b,c,d\n1,2,3,1", "--columns"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_row_or_header_that_cannot_be_read_is_never_skipped(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
