"""Keypoints from pose estimators, in CSV, NumPy and JSON files."""

import json

import numpy as np
import pytest
import torch
from sample_clips import msr_text, write_files
from sample_keypoints import NAMES, coco_results, csv_text, openpose_frame, pixels, wide_csv
from torch.testing import assert_close

from hoikernels.data import ClipSet, read_clips
from hoikernels.data.skeletons.known import SKELETONS

POSES, FLAT = pixels(), pixels().reshape(6, -1)
COCO = SKELETONS["coco-17"]


def upright(poses):
    return torch.tensor(poses * [1, -1, 0]).float()


@pytest.fixture
def read(tmp_path):
    """Writes text, JSON, an array or a dict of arrays under a name, and reads that file."""

    def write_and_read(name, content, **options):
        path = tmp_path / name
        if name.endswith(".npy"):
            np.save(path, content)
        elif name.endswith(".npz"):
            np.savez(path, **content)
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
        return read_clips(path, **options)

    return write_and_read


def named(pattern, names=NAMES, axes=("x", "y", "score")):
    return [pattern.format(name=n, axis=a, k=k) for k, n in enumerate(names) for a in axes]


def in_order(header, key):
    order = sorted(range(len(header)), key=lambda place: key(header[place]))
    return csv_text([header[place] for place in order], FLAT[:, order])


LONG = [[t, NAMES[j], *POSES[t, j]] for t in range(6) for j in range(17)]
SAME_POSES = {
    "named.csv": wide_csv(POSES),
    "pandas.csv": wide_csv(POSES, **{"": range(6)}, frame=range(10, 16), time=np.arange(6) / 30),
    "excel.csv": "\ufeffTake 1\r\n" + wide_csv(POSES).replace(",", ";").replace(".", ",").upper(),
    "backwards.csv": wide_csv(POSES[::-1], frame=range(5, -1, -1)),
    "box.csv": wide_csv(POSES, **dict.fromkeys(["x1", "y1", "bbox_x", "score"], range(6))),
    "sorted names.csv": in_order(named("{axis}.{name}"), str),
    "sorted numbers.csv": in_order(named("kp{k}_{axis}"), str),
    "axes apart.csv": in_order(named("{axis}{k}", axes="xyc"), lambda name: name[0]),
    "camel.csv": csv_text(named("{name}{axis}", [n.title() for n in NAMES], "XYV"), FLAT),
    "bare.csv": csv_text(None, FLAT),
    "spaced.csv": "," * 50 + "\n" + csv_text(None, FLAT) + "," * 50,
    "cases.csv": csv_text(["frame", "joint", "x", "y", "c"], LONG).replace("nose", "NOSE", 1),
    "counted.csv": csv_text(None, [[t, *row] for t, row in enumerate(FLAT)]),
    "unnamed.csv": csv_text(["", *range(51)], [[t, *row] for t, row in enumerate(FLAT)]),
    "features.csv": csv_text([f"f{k}" for k in range(51)], FLAT),
    "long.csv": csv_text(["frame", "keypoint", "x", "y", "confidence"], LONG),
    "melted.tsv": csv_text(
        ["Time (s)", "joint", "X", "Y", "p"], sorted(LONG, key=lambda row: row[1])
    ).replace(",", "\t"),
    "long ids.csv": csv_text(["id", "x", "y"], [[NAMES.index(r[1]), *r[2:4]] for r in LONG]),
    "deeplabcut.csv": csv_text(
        ["scorer", *["DLC_resnet50"] * 51],
        [
            ["bodyparts", *named("{name}")],
            ["coords", *["x", "y", "likelihood"] * 17],
            *([t, *row] for t, row in enumerate(FLAT)),
        ],
    ),
    "merged cells.csv": csv_text(
        [cell for name in NAMES for cell in (name, "", "")], [["X", "Y", "Score"] * 17, *FLAT]
    ),
    "yolo.csv": wide_csv(
        POSES, **dict.fromkeys(["x_center", "y_center", "width", "height"], range(6))
    ),
    "savetxt.csv": "".join(" ".join(map("{:.18e}".format, row)) + "\n" for row in FLAT),
    "a.npy": POSES,
    "xy.npy": np.asfortranarray(POSES[..., :2]),
    "flat.npy": FLAT,
    "first person.npy": POSES[None],
    "each frame's people.npy": POSES[:, None],
    "a.npz": {"arr_0": POSES},
    "scores.npz": {"keypoints": POSES[..., :2], "scores": POSES[..., 2], "fps": 30},
    "names.npz": {"poses": POSES[:, ::-1], "joint_names": NAMES[::-1]},
    "results.json": coco_results(POSES, score=0.9)[::-1],
    "alphapose.json": [e | {"image_id": f"{e['image_id']}.jpg"} for e in coco_results(POSES)],
    "coco.json": {
        "images": [{"id": 5 - t, "file_name": f"walk/frame_{t + 8}.png"} for t in range(6)],
        "annotations": coco_results(np.dstack([POSES[::-1, :, :2], np.full((6, 17), 2)])),
        "categories": [{"id": 1, "keypoints": NAMES, "skeleton": [[16, 14]]}],
    },
    "mmpose.json": {
        "instance_info": [
            {
                "frame_id": t,
                "instances": [
                    {"keypoints": pose[:, :2].tolist(), "keypoint_scores": pose[:, 2].tolist()}
                ],
            }
            for t, pose in enumerate(POSES)
        ]
    },
}


@pytest.mark.parametrize("name", SAME_POSES)
def test_every_layout_gives_the_same_clip(read, name):
    data = read(name, SAME_POSES[name])
    assert (data.skeleton, [clip.name for clip in data.clips]) == (COCO, [name])
    assert_close(data.clips[0].joints, upright(POSES))


def test_guesses_and_columns_that_are_not_read_are_announced(read):
    assert read("a.csv", SAME_POSES["pandas.csv"]).assumed == []
    assert read("a.npy", POSES).assumed[0].startswith("Took the 17 joints for coco-17")
    assert read("a.csv", SAME_POSES["box.csv"]).assumed[0].endswith("x1, y1, bbox_x, score")
    assert read("a.npy", POSES[:, :9]).assumed[0].startswith("Joined the 9 joints")


THREE_D = np.random.default_rng(0).normal(size=(6, 25, 3))
AMBIGUOUS = [
    ("a.npy", POSES / [640, 480, 1], {"coordinates": "xyc"}, "coco-17"),
    ("a.npy", THREE_D, {"skeleton": "ntu"}, "ntu"),
    ("a.npy", THREE_D[:, :17], {"skeleton": "h36m-17"}, "h36m-17"),
    ("a.npy", np.stack([POSES, POSES + np.array([400, 0, 0])]), {"axes": "MTVC"}, "coco-17"),
    ("a.csv", csv_text(None, FLAT[:, :36:3].repeat(2, 1)), {"coordinates": "xy"}, None),
]


@pytest.mark.parametrize(("name", "content", "option", "skeleton"), AMBIGUOUS)
def test_an_ambiguous_file_names_the_option_that_settles_it(read, name, content, option, skeleton):
    with pytest.raises(ValueError, match=f"{name}: .*--{next(iter(option))}"):
        read(name, content)
    found = read(name, content, **option).skeleton
    assert found == SKELETONS[skeleton] if skeleton else found.joints == 12


def test_the_training_clips_settle_what_a_file_leaves_open(read):
    like = ClipSet.of([THREE_D], skeleton="ntu")
    assert read("a.npy", THREE_D, like=like).clips[0].joints.equal(like.clips[0].joints)
    flat = ClipSet.of([POSES[:, :9]])
    data = read("a.npy", POSES[:, :9] / [640, 480, 1], like=flat)
    assert (data.skeleton, data.dimensions) == (flat.skeleton, 2)
    data = read("a.npy", THREE_D[:, :9], like=flat)
    assert (data.dimensions, data.assumed) == (2, ["Left out the depth, as training was in 2D"])


def test_a_table_is_cut_by_its_clips_and_labels_and_where_frames_start_again(read):
    poses = pixels(12)
    labels = ["sit"] * 3 + ["walk"] * 6 + [""] * 3
    text = wide_csv(poses, frame=[*range(6), *range(6)], Class=labels, subject=["01"] * 12)
    clips = read("a.csv", text).clips
    assert [(c.name, c.label, c.subject) for c in clips] == [
        (f"a.csv[{k}]", label, "1") for k, label in enumerate(["sit", "walk", "walk", None])
    ]
    assert_close(torch.cat([clip.joints for clip in clips]), upright(poses))
    assert [len(clip.joints) for clip in read("a.csv", text, whole=True).clips] == [6, 6]
    mixed = read("a.csv", wide_csv(poses, video_id="ab" * 6, label=[1, 2, 1.0, 2.0] * 3)).clips
    assert [(c.name, c.label) for c in mixed] == [("a.csv[a]", "1"), ("a.csv[b]", "2")]
    assert_close(mixed[1].joints, upright(poses[1::2]))
    for header in None, [*range(51), "label"]:
        (clip,) = read("a.csv", csv_text(header, [[*row, "wave"] for row in FLAT])).clips
        assert (clip.label, len(clip.joints)) == ("wave", 6)


def test_joints_that_are_never_seen_keep_their_columns(read):
    poses = POSES.copy()
    poses[:, [0, 16]] = np.nan
    (clip,) = read("a.csv", csv_text(None, poses.reshape(6, -1))).clips
    assert_close(clip.joints[:, 1:16], upright(POSES[:, 1:16]))
    assert clip.joints[:, 16].equal(clip.joints[:, 14])  # an ankle goes to its knee


def test_a_third_value_in_json_with_no_scores_may_be_a_depth(read):
    entries = [{"frame_id": t, "keypoints": pose.tolist()} for t, pose in enumerate(THREE_D)]
    (clip,) = read("a.json", entries, skeleton="ntu").clips
    assert_close(clip.joints, torch.tensor(THREE_D).float())


def test_frames_with_nobody_keep_their_place_in_time(read):
    line = POSES[:1] + np.arange(6)[:, None, None] * [1, 2, 0]
    shown = [0, 1, 2, 5]
    data = read("a.csv", wide_csv(line[shown], frame=[100 + 5 * t for t in shown]))
    assert data.clips[0].frame_numbers.tolist() == [100, 105, 110, 115, 120, 125]
    empty = line.copy()
    empty[3:5] = np.nan
    for found in data, read("a.csv", wide_csv(empty)):
        assert_close(found.clips[0].joints, upright(line))
        assert found.filled_frames == {"a.csv": 2}


def test_arrays_of_many_clips_lose_their_padding(read):
    padded = np.stack([POSES, POSES * (np.arange(6) < 4)[:, None, None]])
    joined = {"keypoints": np.concatenate([POSES, POSES[:4]]), "lengths": [6, 4]}
    for arrays, axes in ({"X": padded}, None), (joined, None), ({"X": padded.T}, "CJTN"):
        clips = read("a.npz", arrays | {"y": [3, 4]}, axes=axes).clips
        assert [(clip.name, clip.label) for clip in clips] == [("a.npz[0]", "3"), ("a.npz[1]", "4")]
        assert_close(clips[1].joints, upright(POSES[:4]))
    assert [c.name for c in read("a.npz", {"b": POSES, "c": POSES}).clips] == [
        "a.npz[b]",
        "a.npz[c]",
    ]


def test_openpose_frames_make_clips_and_people_are_followed(tmp_path):
    still, ghost = pixels(12, 25, 1, at=900)[:1].repeat(12, 0), pixels(1, 25, 2, at=1500)[0]
    actor = pixels(12, 25)
    files = {}
    for t in range(12):
        people = [actor[t], still[t]][:: (-1) ** t] + [ghost] * (t == 4)
        files[f"hug/a_{t}_keypoints.json"] = openpose_frame(*people)
        files[f"hug/b_{t:012}_keypoints.json"] = openpose_frame(*[actor[t]] * (t != 3))
        files[f"wave/c/{t}.json"] = openpose_frame(actor[t], key="pose_keypoints")
    data = read_clips(write_files(tmp_path, files | {"settings.json": '{"fps": 30}'}))
    assert data.skeleton == SKELETONS["openpose-25"] and len(data.skipped) == 1
    pair, alone, _ = data.clips
    assert [(c.name, c.label) for c in data.clips[1:]] == [("hug/b", "hug"), ("wave/c/c", "wave")]
    assert_close([pair.joints, pair.partner], [upright(actor), upright(still)])
    assert (data.dropped_bodies, data.filled_frames) == ({"hug/a": 1}, {"hug/b": 1})
    assert alone.partner is None and len(alone.joints) == 12


def test_openpose_joints_have_names_for_other_skeletons(read):
    frames = [json.loads(openpose_frame(pose)) for pose in pixels(joints=18)]
    own = read("a.json", frames, skeleton="0-1")
    assert (
        own.skeleton.hips == (11, 8) and read("a.json", frames, like=own).skeleton == own.skeleton
    )
    (coco,) = read("a.json", frames, skeleton="coco-17").clips
    assert coco.joints[:, 9].equal(own.clips[0].joints[:, 7])  # the left wrist


def test_a_person_whom_the_tracker_renames_is_one_person(read):
    other = pixels(seed=1, at=900)[:1].repeat(6, 0)
    entries = coco_results(POSES, track_id=1)[:3] + coco_results(POSES, track_id=7)[3:]
    (clip,) = read("a.json", entries + coco_results(other, track_id=2)).clips
    assert_close([clip.joints, clip.partner], [upright(POSES), upright(other)])


def test_a_coco_file_gives_its_own_skeleton_and_a_clip_for_each_video(read):
    content = {
        "images": [{"id": t, "frame_id": t % 3, "video_id": t // 3} for t in range(6)],
        "annotations": coco_results(POSES[:, :3]),
        "categories": [{"keypoints": ["nose", "neck", "tail"], "skeleton": [[1, 2], [2, 3]]}],
    }
    data = read("a.json", content)
    assert (data.skeleton.bones, data.skeleton.names[2]) == (((0, 1), (1, 2)), "tail")
    assert_close([clip.joints for clip in data.clips], list(upright(POSES[:, :3]).split(3)))


@pytest.mark.parametrize(
    "edges",
    [
        "0-1-2-0, 5-6",
        ("e.json", "[[0, 1], [1, 2], [2, 0], [5, 6]]"),
        ("e.csv", "From;To\r\n0;1\r\n1;2\r\n\r\n2;0\r\n5;6"),
        ("e.csv", "My bones\nto,from\n0,1\n1,2\n2,0\n5,6"),
        ("e.txt", "0-1\n1-2\n2-0\n5-6"),
        ("e.txt", "nose LeftEye\nleft_eye 2\n2 nose\nl_shoulder r_shoulder"),
    ],
)
def test_own_edges_may_have_cycles_and_parts(read, tmp_path, edges):
    if isinstance(edges, tuple):
        edges = write_files(tmp_path, dict([edges])) / edges[0]
    skeleton = read("a.csv", wide_csv(POSES), skeleton=edges).skeleton
    assert (skeleton.bones, skeleton.joints) == (((0, 1), (1, 2), (2, 0), (5, 6)), 17)


def test_files_of_unknown_joints_get_one_skeleton(tmp_path):
    files = {
        f"{k}/a.csv": csv_text(named("{axis}{k}", range(9)), FLAT[:, k : 27 + k]) for k in (0, 3)
    }
    write_files(tmp_path, files | {"labels.csv": "file,label\na.csv,wave"})
    np.save(tmp_path / "3/b.npy", pixels(joints=9, seed=5))
    data = read_clips(tmp_path)
    assert [clip.label for clip in data.clips] == ["0", "3", "3"] and len(data.skipped) == 1


def test_a_damaged_file_is_an_error_unless_it_lies_beside_another_format(tmp_path):
    write_files(tmp_path, {"a/1.csv": wide_csv(POSES), "a/2.csv": wide_csv(POSES)[:-40]})
    with pytest.raises(ValueError, match=r"2\.csv: line 7"):
        read_clips(tmp_path)
    data = read_clips(write_files(tmp_path, {"a/1.txt": msr_text(THREE_D[:, :20])}))
    assert ([clip.name for clip in data.clips], len(data.skipped)) == (["a/1.txt"], 2)


@pytest.mark.parametrize(
    ("name", "content", "options", "complaint"),
    [
        ("a.csv", "a,b\n1,2", {}, "has no columns of keypoints"),
        ("a.csv", "x1,y1,x2\n1,2,3", {}, "the column 'x2' has no y beside it"),
        ("a.csv", "x1,y1,x2,y2\n1,2,3,4\n1,2,a,4", {}, "line 3, column 'x2': expected a number"),
        ("a.csv", wide_csv(POSES, frame=[0, 1, 2, 3, 4, 10**9]), {}, "the limit is 100000"),
        ("a.csv", wide_csv(POSES, frame=[0, 1, 2, 3, 4, 9999]), {}, "has only 6 of the frames"),
        ("a.csv", wide_csv(POSES, frame=[0] * 6, label="aaabbb"), {}, "frame 0 has several"),
        ("a.csv", wide_csv(POSES), {"coordinates": "xyzc"}, "only the values xyc"),
        ("a.csv", wide_csv(POSES), {"up": "z"}, "for 2D clips"),
        ("a.npy", POSES, {"skeleton": "ntu"}, "has 17 joints, but --skeleton has 25"),
        ("a.npy", POSES, {"skeleton": "1-17"}, "joints from 0 to 16"),
        ("a.npy", POSES, {"axes": "TJ"}, "--axes: expected a different letter"),
        ("a.npy", np.array([{}]), {}, "never unpickled"),
        ("a.json", [{"keypoints": [1, 2, 3, 4]}], {}, "frame 0: expected 3 numbers for each"),
        ("a.json", coco_results(POSES) + coco_results(POSES[:, :9]), {}, "poses of one shape"),
        ("a.json", coco_results(POSES, frame_id=10**400), {}, r"less than 2\^53"),
        ("a.json", {"people": []}, {}, "no usable frame"),
    ],
)
def test_a_bad_file_is_named(read, name, content, options, complaint):
    with pytest.raises(ValueError, match=f"{name}: .*{complaint}"):
        read(name, content, **options)


def test_real_mediapipe_landmarks(real_data):
    path = real_data / "skeletons/mediapipe_pose.csv"
    data, rows = read_clips(path), np.loadtxt(path, delimiter=",", skiprows=1)
    assert (data.skeleton, data.clips[0].label) == (SKELETONS["mediapipe-pose"], "1")
    landmarks = rows[:, 1:].reshape(44, 33, 4)[..., :3]
    assert_close(data.clips[0].joints, torch.tensor(landmarks * [1, -1, -1]).float())
    assert read_clips(path, coordinates="xy").dimensions == 2
    assert read_clips(path, min_confidence=0.1).filled_joints == {path.name: 32}
