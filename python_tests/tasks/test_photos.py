"""From photos to parse graphs, with a tiny untrained DETR whose boxes mean nothing."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from hoikernels.data import read_triplets, read_vcoco, with_features
from hoikernels.data.scenes.feature_files import features_of
from hoikernels.data.scenes.photo_files import open_photo, photos_in
from hoikernels.tasks import InteractionDetector
from hoikernels.tasks.hoi import photos

CATEGORIES = ["person", "cell phone"]


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    transformers = pytest.importorskip("transformers")
    folder = tmp_path_factory.mktemp("detr")
    torch.manual_seed(0)
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(
            embedding_size=4, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"]
        ),
        **{f"{side}_layers": 1 for side in ("encoder", "decoder")},
        **{f"{side}_ffn_dim": 16 for side in ("encoder", "decoder")},
        d_model=32,
        num_queries=5,
        init_std=0.4,
        id2label={0: "N/A", 1: "Person", 2: "cell_phone"},
    )
    model = transformers.DetrForObjectDetection(config)
    model.class_labels_classifier.bias.data[1] = 50  # every box is a person
    model.bbox_predictor.layers[-1].weight.data /= 10
    model.save_pretrained(folder)
    options = {"image_processor_type": "DetrImageProcessor", "size": {"height": 70, "width": 100}}
    (folder / "preprocessor_config.json").write_text(json.dumps(options))
    return folder


@pytest.fixture
def album(tmp_path, detr):
    """Three photos, annotated with two people among the detector's own boxes."""
    (tmp_path / "photos").mkdir()
    finder, entries = photos.BoxDetector(CATEGORIES, str(detr)), []
    for k in range(3):
        path = tmp_path / "photos" / f"{k}.png"
        Image.fromarray(np.random.default_rng(k).integers(256, size=(60, 80, 3), dtype="u1")).save(
            path
        )
        scene = finder.scene(open_photo(path), path.name)
        first, *_, last = scene.boxes.unique(dim=0).tolist()
        columns = {"boxes_h": [first], "boxes_o": [last], "actions": [k % 2], "objects": [0]}
        entries.append({"file_name": path.name, **columns})
    content = {"annotations": entries, "classes": ["hold", "$read"], "objects": CATEGORIES}
    (tmp_path / "truth.json").write_text(json.dumps(content))


def test_features_are_extracted_once_and_detect_extracts_the_same(album, detr, run, tmp_path):
    words = "hoi", "train", "truth.json", "--images=photos", "--features=cache", "--epochs=2"
    assert "Stored in" in run(*words, "--detector", detr, "--out=run")
    assert InteractionDetector.load("run").feature_widths == (128, 128)

    found = run("hoi", "detect", "run", "photos", "--out=found", "--threshold=0", "--json")
    assert [photo["image"] for photo in found["photos"]] == ["0.png", "1.png", "2.png"]
    assert (tmp_path / found["photos"][0]["picture"]).read_bytes().startswith(b"\x89PNG")
    from_photos = run("hoi", "evaluate", "truth.json", found["detections"], "--json")
    assert from_photos == run("hoi", "evaluate", "truth.json", "run", "--features=cache", "--json")
    assert from_photos["map"] > 0

    def times():
        return [path.stat().st_mtime_ns for path in sorted(tmp_path.glob("cache/*"))]

    before = times()
    Image.new("RGB", (80, 60)).save("photos/1.png")
    run(*words, "--detector", detr)
    assert [a == b for a, b in zip(before, times(), strict=True)] == [True, False, True]
    assert "choose another folder" in run(*words, "--detector=another")
    (tmp_path / "photos/other").mkdir()
    Image.new("RGB", (80, 60)).save("photos/other/1.png")
    assert "has the same name as photos/1.png" in run(*words, "--detector", detr)


def test_the_cache_of_one_photo_is_never_given_to_its_namesake(album, detr, tmp_path):
    data, finder = read_vcoco(tmp_path / "truth.json"), photos.BoxDetector(CATEGORIES, str(detr))
    photos.with_appearance(data, tmp_path / "photos", tmp_path / "cache", finder)
    others = shutil.copytree(tmp_path / "photos", tmp_path / "test")
    photos.with_appearance(data, others, tmp_path / "cache", finder)
    Image.new("RGB", (80, 60)).save(others / "1.png")
    with pytest.raises(FileExistsError, match=r"1\.npz: is for another photo than .*test/1"):
        photos.with_appearance(data, others, tmp_path / "cache", finder)


def test_feature_files_hold_no_paths_and_follow_the_detectors_files(album, detr, tmp_path):
    data, folders = read_vcoco(tmp_path / "truth.json"), (tmp_path / "photos", tmp_path / "cache")
    photos.with_appearance(data, *folders, photos.BoxDetector(CATEGORIES, str(detr)))
    with np.load(tmp_path / "cache/0.npz") as file:
        assert not [key for key in file if file[key].dtype.kind == "U" and "/" in str(file[key])]
    moved = shutil.copytree(detr, tmp_path / "moved")
    photos.with_appearance(data, *folders, photos.BoxDetector(CATEGORIES, str(moved)))
    (moved / "model.safetensors").write_bytes(b"trained further")
    with pytest.raises(FileExistsError, match="choose another folder"):
        photos.with_appearance(data, *folders, photos.BoxDetector(CATEGORIES, str(moved)))


@pytest.mark.parametrize("has_path", [False, True])
def test_an_older_feature_file_opens_but_is_no_cache(has_path, album, detr, tmp_path):
    """Its photo may have been decoded wrongly."""
    data, finder = read_vcoco(tmp_path / "truth.json"), photos.BoxDetector(CATEGORIES, str(detr))
    folders, path = (tmp_path / "photos", tmp_path / "cache"), tmp_path / "cache/0.npz"
    right = features_of(photos.with_appearance(data, *folders, finder).scenes[0])
    with np.load(path) as file:
        older = {key: file[key] for key in file if key not in ("extraction", "place_sha256")}
    older |= {"detector": f"{detr} above 0.7", "nodes": 0 * older["nodes"]}
    np.savez(path, **older, **({"photo": str(folders[0] / "0.png")} if has_path else {}))
    assert not features_of(with_features(data, folders[1]).scenes[0]).nodes.any()
    found = features_of(photos.with_appearance(data, *folders, finder).scenes[0])
    assert found.nodes.equal(right.nodes)
    with np.load(path) as file:
        assert "photo" not in file


def test_what_a_folder_holds_besides_photos_is_named(tmp_path):
    for name in "a.jpg", "b.heic", ".hidden":
        (tmp_path / name).touch()
    (tmp_path / "more.png").mkdir()
    with pytest.warns(UserWarning, match=r"left out .* \(2\): b\.heic, more\.png$"):
        assert photos_in([tmp_path]) == [tmp_path / "a.jpg"]


def test_a_photo_with_no_boxes_and_one_that_is_no_photo(album, detr, run, tmp_path):
    run("hoi", "train", "truth.json", "--epochs=1", "--out=run")
    words = "hoi", "detect", "run", "--detector", detr
    assert "0.png: 0 boxes" in run(*words, "photos/0.png", "--box-threshold=1")
    assert read_triplets("hoi-detections/detections.json").images == ["0.png"]
    assert "truth.json: cannot be read as a photo" in run(*words, "truth.json")


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("L", (8, 4)).save(tmp_path / "a.JPG", exif=exif)
    photo = open_photo(*photos_in([tmp_path]))
    assert (photo.size, photo.mode) == ((4, 8), "RGB")


@pytest.mark.parametrize(
    ("name", "mode", "colour", "shown"),
    [
        ("a.png", "I;16", 100 * 257, (100, 100, 100)),
        ("a.tif", "I;16B", 100 * 257, (100, 100, 100)),
        ("a.png", "RGBA", (9, 9, 9, 0), (255, 255, 255)),
        ("a.png", "LA", (9, 255), (9, 9, 9)),
        ("a.tif", "CMYK", (255, 0, 0, 0), (0, 255, 255)),
    ],
)
def test_a_photo_has_the_colours_that_a_viewer_shows(name, mode, colour, shown, tmp_path):
    Image.new(mode, (4, 4), colour).save(tmp_path / name)
    assert open_photo(tmp_path / name).getpixel((0, 0)) == shown


@pytest.mark.parametrize(
    ("form", "mode", "complaint"), [("TIFF", "F", "no known range"), ("EPS", "L", "PostScript")]
)
def test_a_photo_that_could_be_misread_or_run_is_refused(form, mode, complaint, tmp_path):
    Image.new(mode, (4, 4)).save(tmp_path / "a.jpg", form)
    with pytest.raises(ValueError, match=f"a.jpg: .*{complaint}"):
        open_photo(tmp_path / "a.jpg")
