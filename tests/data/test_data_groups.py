import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from o2utui import api
from o2utui.core.errors import UserError
from o2utui.data import describe, from_arrays, read_dataset
from o2utui.data.tables.workbook import write_workbook
from o2utui.export import Rules, export
from o2utui.runs.spec import RunSpec

HEADER = ("path", "kind", "patient")
ROWS = [
    ("f.png", "dog", ""),
    ("e.png", "cat", "A"),
    ("d.png", "dog", "a"),
    ("c.png", "cat", "7"),
    ("b.png", "dog", " 007 "),
    ("a.png", "cat", "007"),
]
GROUPS = [0, 0, 1, 2, 3, -1]
VECTORS, LABELS = np.eye(6), [0, 1] * 3


@pytest.fixture
def table(make, tmp_path):
    return make.table(tmp_path / "data", ROWS, HEADER)


@pytest.fixture
def frames(make, tmp_path):
    train = ["cat/clip1_0", "cat/clip1_1", "dog/clip2_0", "dog/still"]
    names = [*(f"train/{name}" for name in train), "test/cat/clip1_2", "test/dog/clip3_0"]
    return make.pictures(tmp_path / "frames", *(f"{name}.png" for name in names))


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet", ".xlsx"])
def test_a_column_of_any_table_names_groups_and_is_not_taken_for_labels(make, table, suffix):
    path, records = table.with_suffix(suffix), [dict(zip(HEADER, r, strict=True)) for r in ROWS]
    if suffix == ".jsonl":
        path.write_text("\n".join(map(json.dumps, records)))
    elif suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(records), path)
    elif suffix == ".xlsx":
        write_workbook(path, [HEADER, *ROWS])
    dataset = make.read(path, group_column="patient")
    assert dataset.classes == ["cat", "dog"]
    assert dataset.train.groups.tolist() == GROUPS
    assert describe(dataset)["groups"] == 4
    assert "4 named groups in training; the largest has 2 images." in dataset.notes
    assert "In no named group: 1 train image." in dataset.notes


def test_groups_follow_their_rows_past_missing_unlisted_and_left_out_images(make, tmp_path):
    held_out = [("t1.png", "bird", "A"), ("t2.png", "cat", "new"), ("t3.png", "dog", "7")]
    rows = [(*row, "test") for row in held_out] + [(*row, "train") for row in ROWS]
    path = make.table(tmp_path, rows, (*HEADER, "split"))
    (tmp_path / "b.png").unlink()
    make.pictures(tmp_path, "0.png")
    dataset = make.read(path, group_column="patient")
    assert dataset.train.groups.tolist() == [-1, 0, 1, 2, 3, -1]
    assert dataset.test.groups.tolist() == [4, 1]
    assert "In a group that training also has: 1 of 2 test images." in dataset.notes


@pytest.mark.parametrize("name", ["test.csv", "other.csv"])
def test_a_held_out_table_may_lack_the_groups_but_not_the_labels(make, table, name):
    train, test = table.rename(table.with_name("train.csv")), table.with_name(name)
    options = {"group_column": "patient", "test": str(test) if name == "other.csv" else None}
    make.csv(test, [("path", "animal", "patient"), ("a.png", "cat", "7")])
    assert make.read(train, **options).test.groups.tolist() == [1]
    make.csv(test, [("path", "kind"), ("a.png", "cat")])
    assert make.read(train, **options).test.groups is None
    make.csv(test, [("path", "patient"), ("a.png", "cat")])
    if options["test"]:
        with pytest.raises(UserError, match="'patient' holds the labels"):
            make.read(train, **options)
    else:
        assert make.read(train, **options).test is None


def test_a_regex_is_searched_in_the_paths_of_every_split(make, frames):
    dataset = make.read(frames, group_from=r"clip(\d+)_")
    assert dataset.train.groups.tolist() == [0, 0, 1, -1]
    assert dataset.test.groups.tolist() == [0, 2]
    assert describe(make.read(frames))["groups"] is None


def test_an_npz_has_an_array_of_groups_for_each_split(make, tmp_path):
    path = tmp_path / "data.npz"
    arrays = {"x": VECTORS, "y": LABELS, "clip": [5, 5, 6, 6, np.nan, 7]}
    np.savez(path, **arrays, x_test=VECTORS[:2], y_test=[0, 1], clip_test=[9, 6])
    dataset = make.read(path, group_column="clip")
    assert dataset.train.groups.tolist() == [0, 0, 1, 1, -1, 2]
    assert dataset.test.groups.tolist() == [3, 1]
    for column, message in (("take", "It has: x, y, clip"), ("y", "holds the samples or labels")):
        with pytest.raises(UserError, match=message):
            make.read(path, group_column=column)


def test_arrays_take_a_list_of_groups_or_a_regex():
    groups = ["nan", None, float("nan"), np.float32("nan"), 7, "7"]
    assert from_arrays(VECTORS, LABELS, groups=groups).train.groups.tolist() == [0, *[-1] * 3, 1, 1]
    dataset = from_arrays(VECTORS, LABELS, ["a1", "a2", "b1", "b2", "c", "d"], group_from=r"(.)\d")
    assert dataset.train.groups.tolist() == [0, 0, 1, 1, -1, -1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_column": "patient", "group_from": "(.)"}, "not both"),
        ({"group_column": "clip"}, "no column 'clip'. Its columns: path, label, patient"),
        ({"group_column": "label"}, "'label' holds the labels"),
        ({"group_column": "patient", "label_column": "patient"}, "holds the labels"),
        ({"group_column": "path"}, "holds the paths"),
        ({"group_from": "("}, "not a regular expression"),
        ({"group_from": "clip"}, "Put parentheses"),
        ({"group_from": "(clip)"}, "No training image is in a group.*a.png"),
        ({"group_from": "(png)"}, "in one group"),
    ],
)
@pytest.mark.parametrize("name", ["labels.csv", "labels.txt"])
def test_groups_that_cannot_be_meant_are_refused(make, tmp_path, name, options, message):
    make.table(tmp_path, ROWS, ("path", "label", "patient")).rename(tmp_path / name)
    with pytest.raises(UserError, match=message):
        make.read(tmp_path, **options)


def test_class_folders_have_no_group_column(make, frames):
    with pytest.raises(UserError, match="use --group-from"):
        make.read(frames, group_column="clip")


def test_the_api_refuses_groups_that_do_not_fit_the_data(table):
    for options, message in (
        ({"groups": [1, 2]}, "one for each of 6 samples"),
        ({"groups": LABELS, "group_from": "(.)"}, "not both"),
        ({"group_column": "clip"}, "give `groups`"),
    ):
        with pytest.raises(UserError, match=message):
            api.scan(VECTORS, LABELS, **options)
    with pytest.raises(UserError, match="goes with arrays"):
        api.scan(table, groups=LABELS)


def test_a_run_remembers_its_groups_until_others_are_named(table, tmp_path):
    run = RunSpec.new("scan", table, group_column="patient").create_run(tmp_path / "run")
    assert RunSpec.new("train", run.path).source.group_column == "patient"
    source = RunSpec.new("train", run.path, group_from="(.)").source
    assert (source.group_column, source.group_from) == (None, "(.)")


@pytest.mark.parametrize("format", [None, "folders", "jsonl", "npz"])
def test_an_export_is_checked_with_groups_only_if_it_keeps_them(make, table, tmp_path, format):
    run = make.run(tmp_path / "run", table, flagged=["c.png"], group_column="patient")
    exported = export(run, tmp_path / "out", Rules(drop_flagged=True), format=format)
    groups = read_dataset(exported.source).train.groups
    if format:
        assert groups is None
        assert "groups are not carried over" in exported.warnings[-1]
    else:
        assert groups.tolist() == [0, 0, 1, 2, -1]
