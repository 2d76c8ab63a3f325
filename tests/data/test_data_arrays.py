import numpy as np
import pytest
from PIL import Image

from o2utui.core.dataset import split_digests
from o2utui.core.errors import UserError
from o2utui.data import arrays, from_arrays, read_unlabelled

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), np.uint8)
PIXELS[0, 0, :2] = [[0] * 3, [255] * 3]
VECTORS = np.random.default_rng(1).normal(size=(6, 4)).astype(np.float16)
LABELS = np.array([0, 2, 10, 0, 2, 10])


@pytest.mark.parametrize(
    "data",
    [
        PIXELS,
        PIXELS.transpose(0, 3, 1, 2),
        PIXELS / 255,
        PIXELS.astype(np.float32),
        PIXELS.astype(np.int64),
        PIXELS / 127.5 - 1,
        PIXELS.astype(np.uint16) * 257,
        list(PIXELS),
        [Image.fromarray(one) for one in PIXELS],
    ],
)
def test_image_arrays_of_any_plain_meaning(data):
    images = from_arrays(data, LABELS).train.images
    assert np.array_equal([np.asarray(images.open(row, 4)) for row in range(6)], PIXELS)


def test_grey_images_and_mixed_sizes():
    data = [PIXELS[0, ..., 0], PIXELS[1, :3, :, :1], *PIXELS[2:]]
    images = from_arrays(data, LABELS).train.images
    assert [images.open(row, 4).size for row in range(3)] == [(7, 5), (7, 3), (7, 5)]
    assert np.array_equal(np.asarray(images.open(0, 4))[..., 2], data[0])


def test_test_images_are_on_the_training_scale():
    dim = np.full((2, 5, 7, 3), 0.25)
    dataset = from_arrays(PIXELS / 127.5 - 1, LABELS, test=(dim, [10, 0]))
    assert dataset.test.images.open(0, 4).getpixel((0, 0)) == (159, 159, 159)
    assert dataset.test.labels.tolist() == [2, 0]


def test_embeddings_are_not_copied_and_digests_follow_rows():
    vectors = VECTORS[[0, 1, 2, 3, 4, 0]]
    train = from_arrays(vectors, LABELS).train
    assert train.embeddings is vectors
    digests = split_digests(train, [5, 1, 0])
    assert (digests.shape, digests.dtype) == ((3, 16), np.uint8)
    assert digests[0].tolist() == digests[2].tolist() != digests[1].tolist()


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        ([10, 2, 10, 2, 2, -1], ["10", "2", None]),
        (np.array([[10], [2], [10], [2], [2], [np.nan]]), ["10", "2", None]),
        (["b", "a", "b", "A ", "a", float("nan")], ["b", "a", None]),
        (np.array(["b", "a", "b", "a", "a", None]), ["b", "a", None]),
        (np.array([b"b", b"a", b"b", b"a", b"a", b""]), ["b", "a", None]),
        (np.eye(3)[[1, 0, 1, 0, 0, 2]], ["1", "0", "2"]),
        ([1, -1, 1, -1, -1, -1], ["1", "-1", "-1"]),
    ],
)
def test_labels_of_any_plain_meaning(make, labels, names):
    samples = make.samples(from_arrays(VECTORS, labels))
    assert [samples[row][1] for row in (0, 1, 5)] == names


def with_value(array, value):
    changed = array.astype(float)
    changed[4, 1] = value
    return changed


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((with_value(VECTORS, np.nan), LABELS), "NaN or inf, first in row 4"),
        ((with_value(VECTORS, np.inf), LABELS), "NaN or inf, first in row 4"),
        ((with_value(PIXELS, np.nan), LABELS), "images hold NaN or inf, first in row 4"),
        ((VECTORS, LABELS[:5]), "6 samples but 5 labels"),
        ((VECTORS, LABELS, list("abc")), "6 samples but 3 ids"),
        ((VECTORS, LABELS, list("abcdea")), "'a' is used more than once"),
        (([[1, 2], [3]], [0, 1]), "lengths differ"),
        ((VECTORS[:0], []), "no samples"),
        ((LABELS, LABELS), r"shape \(6,\)"),
        ((np.zeros((6, 5, 5, 7)), LABELS), "1, 3 or 4 channels"),
        ((VECTORS.astype(str), LABELS), "must be numbers"),
        ((VECTORS, LABELS / 4), "fractions"),
        ((VECTORS, np.ones((6, 3))), "not one-hot"),
        ((VECTORS, LABELS, None, list("abcdef")), "truth"),
        ((VECTORS, LABELS, None, None, (VECTORS[:, :3], LABELS)), "length 3.*length 4"),
    ],
)
def test_refusals_name_the_cause(arguments, message, monkeypatch):
    monkeypatch.setattr(arrays, "_VALUES_A_CHUNK", 12)
    with pytest.raises(UserError, match=message):
        from_arrays(*arguments)


def test_npz_with_named_arrays(tmp_path, make):
    crowd = np.roll(LABELS, 1)
    np.savez(tmp_path / "a.npz", embeddings=VECTORS, labels=LABELS, crowd=crowd, ids=list("uvwxyz"))
    dataset = make.read(tmp_path / "a.npz", label_column="crowd", truth_column="labels")
    assert (dataset.name, dataset.classes) == ("a", ["0", "2", "10"])
    assert make.samples(dataset)[:2] == [("u", "10"), ("v", "0")]
    assert dataset.train.truth.tolist() == [0, 1, 2] * 2
    with pytest.raises(UserError, match=r"no array 'x'\. It has: embeddings, labels, crowd, ids"):
        make.read(tmp_path / "a.npz", label_column="x")


def test_keras_npz(tmp_path, make):
    labels = LABELS[:, None]
    np.savez(
        tmp_path / "k.npz", x_train=PIXELS, y_train=labels, x_test=PIXELS[:2], y_test=labels[:2]
    )
    assert make.samples(make.read(tmp_path), "test") == [("test/0", "0"), ("test/1", "2")]


def test_nothing_is_unpickled(tmp_path, make):
    class Marker:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    np.savez(tmp_path / "a.npz", embeddings=VECTORS, labels=np.array([Marker()] * 6))
    with pytest.raises(UserError, match="unpickles nothing"):
        make.read(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()
    assert np.array_equal(read_unlabelled([tmp_path / "a.npz"]).embeddings, VECTORS)


def test_half_an_npz(tmp_path, make):
    np.savez(path := tmp_path / "a.npz", images=PIXELS, labels=LABELS)
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(UserError, match="cut short"):
        make.read(path)
