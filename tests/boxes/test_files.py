import numpy as np
import pytest

from spikemot_snn import InputError
from spikemot_snn.boxes import ltwh, make_boxes, open_box_writer, read_boxes, read_regions, read_times, write_boxes

CLEAN = "40000,1,10.5,20,30,40.25,0\n80000,2,11,21,31,41,1\n"
ROWS = make_boxes([40000, 80000], [1, 2], [[10.5, 20, 30, 40.25], [11, 21, 31, 41]], [0, 1])
HEADER = "t_us,id,left,top,width,height,class\n"

SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "spaces": CLEAN.replace(",", "   "),
    "tabs": CLEAN.replace(",", "\t"),
    "german spreadsheet": "sep=;\n" + (HEADER + CLEAN).replace(",", ";").replace(".", ","),
    "publisher's brackets": "[40000, 1, 10.5, 20, 30, 40.25, 0]\n[80000, 2, 11, 21, 31, 41, 1]",
    "title and empty rows": "Labels 2024,,,,,,\n,,,,,,\n" + HEADER.upper() + CLEAN + ",,,,,,\n\n",
    "comments": "# top left corners, then width, height\n" + CLEAN.replace("\n", " # checked\n% done\n"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    "trailing commas": CLEAN.replace("\n", ",\n"),
    "joined files": "".join(HEADER + line + "\n" for line in CLEAN.split()),
    "out of order": "\n".join(reversed(CLEAN.split())),
    "savetxt": "\n".join(" ".join(f"{float(cell):.18e}" for cell in line.split(",")) for line in CLEAN.split()),
    "own order": ",Label,Track ID,h,w,y,x,t (s),note\n0,Car,1,40.25,30,20,10.5,.04,hi\n1,person,2,41,31,21,11,.08,",
    "decimal seconds": CLEAN.replace("40000", "0.04").replace("80000", "0.08"),
    "decimal seconds under t": "t,id,x,y,w,h,class\n" + CLEAN.replace("40000", "0.04").replace("80000", "0.08"),
    "corners": "time_ms,id,x1,y1,x2,y2,class\n40,1,10.5,20,40.5,60.25,0\n80,2,11,21,42,62,1",
    "centres": "ts,id,cx,cy,w,h,class_id\n#\n40000,1,25.5,40.125,30,40.25,0\n80000,2,26.5,41.5,31,41,1",
}


@pytest.fixture
def save(tmp_path):
    def write(text, name="boxes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


@pytest.mark.parametrize("style", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_rows(save, style):
    assert read_boxes(save(SAVED_AS[style])).tolist() == ROWS.tolist()
    assert read_times(save(SAVED_AS[style])).tolist() == [40000, 80000]


@pytest.mark.parametrize("text", ["", "\n\n", HEADER, "# nothing found\n"])
def test_a_file_without_rows_has_no_boxes(save, text):
    assert len(read_boxes(save(text))) == len(read_times(save(text))) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN[:-6], "line 2: expected 7 values"),
        ("1,2,3,4\n" + CLEAN, "line 1: expected at least 6"),
        ("0,1,,,,,0\n" + CLEAN, "line 1: '' in column 3"),
        (CLEAN.replace("10.5", "ten"), "line 1: 'ten'"),
        (CLEAN.replace("40000", "0.04"), "time_s"),
        (CLEAN.replace("40000", "33.3").replace("80000", "66.7"), "time_ms"),
        (CLEAN.replace(",31,", ",-31,"), "row 2"),
        (CLEAN.replace("80000,2", "80000,2.5"), "identity 2.5"),
        (CLEAN.replace("80000", "1.60554E+15"), "rounded"),
        ("Zeit,Nr,links,oben,Breite,Höhe,Klasse\n" + CLEAN, "no column named"),
        ("1,1,10,20,30,40,1,1,1\n", "seqinfo.ini"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(save, text, cause):
    with pytest.raises(InputError, match=cause):
        read_boxes(save(text))


def test_mot_labels_lose_unscored_rows_and_take_their_clock_from_the_sequence(save):
    save("[Sequence]\nframeRate=30\n", "seqinfo.ini")
    path = save("1,1,0,0,5,5,1,1,1\n2,2,0,0,5,5,0,1,1\n2,3,0,0,5,5,1,7,1\n3,4,0,0,5,5,1,3,0.05\n", "gt/gt.txt")
    assert read_boxes(path)[["t", "id", "class"]].tolist() == [(0, 1, 1), (66667, 4, 0)]
    assert read_boxes(path, min_visibility=0.1)["id"].tolist() == [1]
    assert read_boxes(path, visibility_as_score=True)["score"].tolist() == pytest.approx([1, 0.05])
    assert read_boxes(path, times=[5, 15, 26])["t"].tolist() == [5, 26]
    with pytest.raises(InputError, match="only 2 frame times"):
        read_boxes(path, times=[5, 15])


@pytest.mark.parametrize("tail", ["", ",-1,-1,-1", ",4.5,2.25,0"])
def test_mot_detections_keep_their_scores(save, tail):
    rows = read_boxes(save(f"2,-1,1,2,3,4,0.5{tail}\n2,-1,1,2,3,4,0{tail}\n"), fps=10)
    assert rows[["t", "class", "score"]].tolist() == [(100_000, 1, 0.5), (100_000, 1, 0)]


@pytest.mark.parametrize("tail", ["", ",1", ",1,1", ",1,1,"])
def test_mot_rows_that_stop_early_still_count_frames(save, tail):
    path = save("".join(f"{frame},1,2,3,4,5{tail}\n" for frame in range(1, 13)))
    rows = read_boxes(path, fps=25)
    assert rows["t"].tolist() == list(range(0, 480_000, 40_000)) and set(rows["class"]) == {1}


def test_a_point_among_decimal_commas_is_ambiguous(save):
    with pytest.raises(InputError, match=r"line 2: '1\.200' is ambiguous"):
        read_regions(save("0;0;346;40,5\n100;20;1.200;30\n"))


def test_regions_are_four_columns(save):
    assert read_regions(save("x;y;w;h\n0;0;346;80,5")).tolist() == [[0, 0, 346, 80.5]]
    with pytest.raises(InputError, match="7 columns"):
        read_regions(save(CLEAN))


@pytest.mark.parametrize("format", ["events", "mot"])
def test_written_rows_come_back(tmp_path, format):
    rng = np.random.default_rng(0)
    times = 1_605_537_493_718_345 + np.cumsum(rng.integers(1, 50_000, 1500))
    rows = make_boxes(times, rng.integers(1, 99, 1500), rng.random((1500, 4)) * 500, rng.integers(0, 7, 1500), 0.25)
    write_boxes(tmp_path / "boxes.txt", rows, format, times=times)
    back = read_boxes(tmp_path / "boxes.txt", times=times)
    assert back[["t", "id", "class", "score"]].tolist() == rows[["t", "id", "class", "score"]].tolist()
    np.testing.assert_allclose(ltwh(back), ltwh(rows), atol=0.0051)


def test_a_failed_write_keeps_the_earlier_file_and_an_interrupted_one_its_rows_so_far(save):
    path = save("earlier")
    with pytest.raises(InputError, match="40000 µs"):
        write_boxes(path, ROWS, "mot", period_us=30_000)
    with pytest.raises(KeyboardInterrupt), open_box_writer(path) as writer:
        writer.write(ROWS)
        raise KeyboardInterrupt
    assert path.read_text() == "earlier"
    assert read_boxes(path.with_name("boxes.partial.txt")).tolist() == ROWS.tolist()


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_excels_unicode_text_is_read(tmp_path, encoding):
    (tmp_path / "gt.txt").write_bytes(("\ufeff" + HEADER + CLEAN).replace(",", "\t").encode(encoding))
    assert np.array_equal(read_boxes(tmp_path / "gt.txt"), ROWS)
