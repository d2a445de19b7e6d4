"""Trees of joints, their names, and the skeletons of the known data sets."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

MAX_JOINTS = 128

_SIDES = {"left": "left", "l": "left", "right": "right", "r": "right"}
_OTHER_SIDE = {"left": "right", "right": "left"}
_SYNONYMS = {
    "hip center": "hip centre",
    "spine base": "hip centre",
    "spine mid": "spine",
    "shoulder center": "shoulder centre",
    "spine shoulder": "shoulder centre",
}


def joint_name(name: str) -> str:
    """One spelling, "left hand", for "HandLeft", "left_hand" and "L.Hand"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?=[A-Z][a-z])", " ", name)
    words = re.findall(r"[^\s_.-]+", spaced.lower())
    sides = [_SIDES[word] for word in words if word in _SIDES]
    spelling = " ".join(sides + [word for word in words if word not in _SIDES])
    return _SYNONYMS.get(spelling, spelling)


@dataclass(frozen=True)
class Skeleton:
    bones: tuple[tuple[int, int], ...]  # (parent, child) joints, forming a tree
    hips: tuple[int, int]  # left, right
    names: tuple[str, ...] | None = None  # as `joint_name` spells them

    def __post_init__(self) -> None:
        if not 2 <= self.joints <= MAX_JOINTS:
            raise ValueError(f"bones: expected 2 to {MAX_JOINTS} joints, got {self.joints}")
        reached = {parent for parent, _ in self.bones} - {child for _, child in self.bones}
        roots = len(reached)
        for _ in self.bones:
            reached |= {child for parent, child in self.bones if parent in reached}
        if roots != 1 or reached != set(range(self.joints)):
            raise ValueError(
                f"bones: expected (parent, child) pairs that join joints 0 to {self.joints - 1} "
                "into one tree"
            )
        if len(set(self.hips)) != 2 or not set(self.hips) <= reached:
            raise ValueError(f"hips: expected two different joints, got {list(self.hips)}")
        if self.names is not None and not len(self.names) == len(set(self.names)) == self.joints:
            raise ValueError(
                f"joint names: expected {self.joints} different ones, got {list(self.names)}"
            )

    @classmethod
    def of(
        cls, bones: Iterable[Iterable[int]], hips: Iterable[int], names: Iterable[str] | None = None
    ) -> "Skeleton":
        """Without `names`, the Kinect, MSR and NTU skeletons are recognised and get theirs."""
        left, right = hips
        tree = cls(tuple((int(a), int(b)) for a, b in bones), (int(left), int(right)))
        if names is not None:
            return cls(tree.bones, tree.hips, tuple(map(joint_name, names)))
        known = (other.names for other in (KINECT, MSR, NTU) if tree.numbers_joints_like(other))
        return cls(tree.bones, tree.hips, next(known, None))

    @property
    def joints(self) -> int:
        return len(self.bones) + 1

    def numbers_joints_like(self, other: "Skeleton") -> bool:
        """The same bones and hips, and no name that the two give to different joints."""
        mine, theirs = self.names or (), other.names or ()
        return (
            set(self.bones) == set(other.bones)
            and self.hips == other.hips
            and all(mine.index(name) == theirs.index(name) for name in set(mine) & set(theirs))
        )

    def order_in(self, other: "Skeleton") -> list[int]:
        """The number that `other` gives to each of these joints."""
        if self.numbers_joints_like(other):
            return list(range(self.joints))
        if self.names is None or other.names is None:
            reason = "only named joints can be matched"
        elif missing := [name for name in self.names if name not in other.names]:
            reason = f"it has no {', '.join(missing)}"
        else:
            return [other.names.index(name) for name in self.names]
        raise ValueError(
            f"expected a skeleton of {self.joints} joints, got one of {other.joints} joints with "
            f"other bones or another joint order; {reason}"
        )

    def mirror_order(self) -> list[int]:
        """Each joint's twin on the other side of the body, or itself if it is in the middle."""
        for order in (self._twins_by_name(), self._twins_by_shape()):
            if order is not None and order[self.hips[0]] == self.hips[1]:
                return order
        raise ValueError(
            "cannot tell which joints mirror each other; name them in pairs, such as "
            "'left hip' and 'right hip'"
        )

    def _twins_by_name(self) -> list[int] | None:
        if self.names is None:
            return None
        twins = [" ".join(_OTHER_SIDE.get(w, w) for w in name.split()) for name in self.names]
        return [self.names.index(t) for t in twins] if set(twins) == set(self.names) else None

    def _twins_by_shape(self) -> list[int] | None:
        """Pairs branches of the same shape. None unless there is just one way to do it."""
        children = defaultdict(list)
        for parent, child in self.bones:
            children[parent].append(child)

        def branches(joint: int) -> dict[str, list[int]]:
            by_shape = defaultdict(list)
            for child in children[joint]:
                inside = sorted(shape for shape, alike in branches(child).items() for _ in alike)
                by_shape[f"({'hip' * (child in self.hips)}{''.join(inside)})"].append(child)
            return by_shape

        order = list(range(self.joints))
        (root,) = set(order) - {child for _, child in self.bones}
        pairs = [(root, root)]
        for one, twin in pairs:
            order[one], order[twin] = twin, one
            mine, theirs = branches(one), branches(twin)
            counts = [len(alike) for alike in mine.values()]
            # A joint in the middle carries pairs of limbs, and at most one more middle joint.
            if max(counts, default=0) > 1 + (one == twin) or (one == twin and counts.count(1) > 1):
                return None
            pairs += [(alike[0], theirs[shape][-1]) for shape, alike in mine.items()]
        return order


def _body(order: str) -> Skeleton:
    """Joins those of the Kinect's joints that `order` lists."""
    names = tuple(map(joint_name, order.split()))
    arm = ("shoulder", "elbow", "wrist", "hand", "thumb", "hand tip")
    leg = ("hip", "knee", "ankle", "foot")
    chains = [["hip centre", "spine", "shoulder centre", "neck", "head"]] + [
        [start, *(f"{side} {part}" for part in limb)]
        for start, limb in (("shoulder centre", arm), ("hip centre", leg))
        for side in ("left", "right")
    ]
    numbered = [[names.index(name) for name in chain if name in names] for chain in chains]
    bones = tuple(bone for chain in numbered for bone in pairwise(chain))
    return Skeleton(bones, (names.index("left hip"), names.index("right hip")), names)


_KINECT_LIMBS = """
    ShoulderLeft ElbowLeft WristLeft HandLeft ShoulderRight ElbowRight WristRight HandRight
    HipLeft KneeLeft AnkleLeft FootLeft HipRight KneeRight AnkleRight FootRight"""
KINECT = _body(f"HipCenter Spine ShoulderCenter Head {_KINECT_LIMBS}")
NTU = _body(
    f"""SpineBase SpineMid Neck Head {_KINECT_LIMBS}
    SpineShoulder HandTipLeft ThumbLeft HandTipRight ThumbRight"""
)
MSR = _body(
    """ShoulderLeft ShoulderRight ShoulderCenter Spine HipLeft HipRight HipCenter
    ElbowLeft ElbowRight WristLeft WristRight HandLeft HandRight
    KneeLeft KneeRight AnkleLeft AnkleRight FootLeft FootRight Head"""
)
