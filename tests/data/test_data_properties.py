import csv
import io

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from o2utui.export import FORMATS, export

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=80,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
CLASSES = ["cat", "007", "7", "NA", "café", "a,b", "x;y", 'say "hi"', "=1+1", "two words", "label"]
STEMS = ["a", "b b", "1", "2", "10", "l'été (3)", "x,y", "p;q", "[red]", "v1.2", "-n", "Z"]


@st.composite
def datasets(draw):
    """(file name, label) rows, in which two classes have two images or more."""
    classes = draw(st.lists(st.sampled_from(CLASSES), min_size=2, max_size=4, unique=True))
    stems = draw(st.lists(st.sampled_from(STEMS), min_size=5, unique=True))
    labels = classes[:2] * 2 + [draw(st.sampled_from([*classes, ""])) for _ in stems[4:]]
    return [(f"{stem}.png", label) for stem, label in zip(stems, labels, strict=True)]


@st.composite
def messy(draw, rows):
    def either(*options):
        return draw(st.sampled_from(options))

    lead, end = either("images/", "", "./images/", "images\\"), either(None, -4)
    header = either(["path", "label"], ["File Name", "Label "], ["bild", "tier"], None)
    cells = [[lead + name[:end], label] for name, label in draw(st.permutations(rows))]
    cells = [header, *cells] if header else cells
    step, extra = either(1, -1), either([], [""])
    cells = [row[::step] + extra for row in cells]
    if either(True, False):
        cells.insert(draw(st.integers(0, len(cells))), either([], ["", ""]))
    if header:
        cells = either([], [["Our labels"]], [["Our labels", ""], []]) + cells
    text = io.StringIO()
    dialect = {"delimiter": either(*",;\t"), "quoting": either(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)}
    csv.writer(text, lineterminator=either("\n", "\r\n"), **dialect).writerows(cells)
    return text.getvalue().encode(either("utf-8", "utf-8-sig", "utf-16", "cp1252"))


@settings(seeded, max_examples=250)
@given(rows=datasets(), data=st.data())
def test_messy_forms_give_the_same_samples(tmp_path_factory, make, rows, data):
    folder = tmp_path_factory.mktemp("d")
    clean = make.read(make.table(folder, [(f"images/{name}", label) for name, label in rows]))
    (folder / "labels.csv").write_bytes(data.draw(messy(rows)))
    other = make.read(folder)
    assert (other.classes, other.skipped) == (clean.classes, [])
    assert other.train.images.paths == clean.train.images.paths
    assert other.train.labels.tolist() == clean.train.labels.tolist()


@seeded
@given(rows=datasets(), data=st.data())
def test_an_export_reads_back_as_the_verdicts(tmp_path_factory, make, rows, data):
    folder = tmp_path_factory.mktemp("d")
    if data.draw(st.booleans()):
        make.pictures(folder / "data", *(f"{label or '.'}/{name}" for name, label in rows))
    else:
        make.pictures(folder / "data/images", *dict(rows))
        (folder / "data/t.csv").write_bytes(data.draw(messy(rows)))
    dataset, run = make.read(folder / "data"), make.run(folder / "run", folder / "data")
    expected = []
    for row, (name, label) in enumerate(make.samples(dataset)):
        anchored = dataset.train.images.paths[row].rpartition("/")[2] in dict(rows[:4])
        action = (
            None
            if anchored
            else data.draw(st.sampled_from(["keep", "relabel", "exclude", "unsure"]))
        )
        if action == "relabel":
            label = data.draw(st.sampled_from(dataset.classes))
        if action:
            make.judge(run, name, action, label if action == "relabel" else None)
        if action != "exclude":
            expected.append((dataset.train.images.open(row, 8).tobytes(), label or ""))
    export(run, folder / "out", format=data.draw(st.none() | st.sampled_from(FORMATS)))
    assert make.contents(make.read(folder / "out")) == sorted(expected)
