"""G3D: a clip is a folder of numbered XML files, each one frame of the Kinect's skeletons."""

import re
from collections import defaultdict
from contextlib import nullcontext
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from hoikernels.data.io.files import blaming, read_bytes
from hoikernels.data.skeletons.bodies import actors
from hoikernels.data.skeletons.clips import MAX_FRAMES, ClipSet, Identity
from hoikernels.data.skeletons.skeleton import KINECT, joint_name

MAX_FRAME_BYTES = 2**20


def frame_number(path: Path) -> int | None:
    match = re.search(r"(\d+)\.xml$", path.name.lower())
    return int(match[1]) if match else None


def read_g3d(path: Path) -> ClipSet:
    """A folder of frames, or one frame alone."""
    files = _frame_files(path) if path.is_dir() else [path]
    bodies: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for frame, file in enumerate(files):
        with blaming(file.name) if file != path else nullcontext():
            for body, pose in _poses(_parse(read_bytes(file, MAX_FRAME_BYTES))).items():
                bodies[body][frame] = pose
    tracks = [(np.array(list(seen)), np.stack(list(seen.values()))) for seen in bodies.values()]
    name = path.absolute().name
    return Identity(name).clip_set(KINECT, *actors(tracks, len(files), KINECT.joints))


def _frame_files(folder: Path) -> list[Path]:
    files: dict[int, Path] = {}
    for file in sorted(folder.glob("[!.]*")):
        number = frame_number(file)
        if number is not None and files.setdefault(number, file) != file:
            raise ValueError(f"{files[number].name} and {file.name} are both frame {number}")
    if len(files) > MAX_FRAMES:
        raise ValueError(f"has more than the limit of {MAX_FRAMES} frames")
    return [files[number] for number in sorted(files)]


def _parse(text: bytes) -> Element:
    """Each element's one attribute is its place in the file."""
    builder, parser = TreeBuilder(), expat.ParserCreate()

    def refuse_doctype(*_: object) -> None:
        raise ValueError(f"line {parser.CurrentLineNumber}: a DOCTYPE and its entities are refused")

    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = lambda tag, _: builder.start(
        tag, {"line": str(parser.CurrentLineNumber)}
    )
    parser.EndElementHandler, parser.CharacterDataHandler = builder.end, builder.data
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        reason = expat.ErrorString(error.code)
        raise ValueError(f"line {error.lineno}: broken XML, or cut short ({reason})") from error
    except LookupError as error:
        raise ValueError(f"line 1: {error}") from error
    return builder.close()


def _poses(root: Element) -> dict[str, np.ndarray]:
    """The tracked bodies, by id."""
    if root.tag != "ArrayOfSkeleton":
        raise _fault(root, f"expected <ArrayOfSkeleton>, got <{root.tag}>")
    poses = {}
    for body in root.findall("Skeleton"):
        if _text(body, "TrackingState").lower() != "tracked":
            continue
        if (key := _text(body, "TrackingId")) in poses:
            raise _fault(body, f"body {key} is in this frame twice")
        poses[key] = _pose(_child(body, "Joints"))
    return poses


def _pose(joints: Element) -> np.ndarray:
    assert KINECT.names is not None
    places = {}
    for joint in joints.findall("Joint"):
        name = joint_name(_text(joint, "JointType"))
        if name in places or name not in KINECT.names:
            raise _fault(joint, f"joint '{name}' is repeated, or not one of the Kinect's 20")
        places[name] = [_number(_child(_child(joint, "Position"), axis)) for axis in "XYZ"]
    if missing := [name for name in KINECT.names if name not in places]:
        raise _fault(joints, f"has no {', '.join(missing)}")
    return np.array([places[name] for name in KINECT.names])


def _child(element: Element, tag: str) -> Element:
    if (child := element.find(tag)) is None:
        raise _fault(element, f"<{element.tag}> has no <{tag}>")
    return child


def _text(element: Element, tag: str) -> str:
    return (_child(element, tag).text or "").strip()


def _number(element: Element) -> float:
    try:
        return float(element.text or "")
    except ValueError:
        raise _fault(element, f"<{element.tag}> is not a number with a decimal point") from None


def _fault(element: Element, complaint: str) -> ValueError:
    return ValueError(f"line {element.get('line')}: {complaint}")
