"""Writes synthetic clips in the formats that the readers take."""

import numpy as np

from hoikernels.data import synthetic_clips


def msr_text(joints):
    return "".join(f"{x:.6f} {y:.6f} {z:.6f} 1.000000\n" for x, y, z in joints.reshape(-1, 3))


def write_archive(path, takes=2, **changes):
    data = synthetic_clips(2, takes)
    arrays = {
        "joints": np.concatenate([clip.joints for clip in data.clips]),
        "lengths": [len(clip.joints) for clip in data.clips],
        "labels": [clip.label for clip in data.clips],
        "subjects": [int(clip.subject) for clip in data.clips],
        "bones": data.skeleton.bones,
        "hips": data.skeleton.hips,
        **changes,
    }
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})
    return path


def ntu_text(frames):
    """Each frame maps body ids to poses [25, 3]."""
    lines = [str(len(frames))]
    for bodies in frames:
        lines.append(str(len(bodies)))
        for key, pose in bodies.items():
            lines += [f"{key} 0 1 1 1 1 0 0.03 -0.06 2", "25"]
            lines += [f"{x} {y} {z} 270.5 190 1030.2 520 -0.2 0 0.9 0.1 2" for x, y, z in pose]
    return "\n".join(lines) + "\n"


def g3d_text(bodies):
    """One frame: `bodies` maps ids to poses [20, 3]."""
    limbs = [["Shoulder", "Elbow", "Wrist", "Hand"], ["Hip", "Knee", "Ankle", "Foot"]]
    names = ["HipCenter", "Spine", "ShoulderCenter", "Head"]
    names += [part + side for limb in limbs for side in ("Left", "Right") for part in limb]
    lines = ['<?xml version="1.0"?>', "<ArrayOfSkeleton>"]
    lines.append("<Skeleton><TrackingState>PositionOnly</TrackingState></Skeleton>")
    for key, pose in bodies.items():
        lines.append("<Skeleton><TrackingState>Tracked</TrackingState>")
        lines.append(f"<TrackingId>{key}</TrackingId><Joints>")
        lines += [
            f"<Joint><PositionToColor><X>1</X><Y>2</Y></PositionToColor><Position><X>{x}</X>"
            f"<Y>{y}</Y><Z>{z}</Z></Position><JointType>{name}</JointType></Joint>"
            for name, (x, y, z) in reversed(list(zip(names, pose, strict=True)))
        ]
        lines.append("</Joints></Skeleton>")
    return "\n".join([*lines, "</ArrayOfSkeleton>"])


# Two hips and a left leg, whose thigh turns in axes of its own. One unit is 0.1 m.
ASF = """\
:units
  length 0.254
  angle deg
:root
  order TX TY TZ RX RY RZ
  orientation 0 0 0
:bonedata
  begin
    name lhipjoint
    direction 1 0 0
    length 1
    axis 0 0 0 XYZ
  end
  begin
    name rhipjoint
    direction -1 0 0
    length 1
    axis 0 0 0 XYZ
  end
  begin
    name ltibia
    direction 0 -1 0
    length 3
    axis 0 0 0 XYZ
    dof rx
    limits (-10.0 170.0)
  end
  begin
    name lfemur
    direction 0 -1 0
    length 4
    axis 90 0 90 XYZ
    dof rx ry
  end
:hierarchy
  begin
    lfemur ltibia
    root lhipjoint rhipjoint
    lhipjoint lfemur
  end
"""


def amc_text(motion):
    """For `ASF`. A row has six values for the root, two for the thigh and one for the shin."""
    frame = "{}\nroot {} {} {} {} {} {}\nlfemur {} {}\nltibia {}\n"
    return ":FULLY-SPECIFIED\n" + "".join(frame.format(k, *row) for k, row in enumerate(motion, 1))


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root
