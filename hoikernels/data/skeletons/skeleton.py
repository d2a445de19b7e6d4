"""Graphs of joints, their names, and the skeletons of the Kinect data sets."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise

from hoikernels.data.io.files import UpTo

MAX_JOINTS, MAX_BONES = 128, 512
JOINTS, BONES = UpTo(MAX_JOINTS, "joints"), UpTo(MAX_BONES, "bones")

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
    """Joints, and the bones between them. Make one with `Skeleton.of`.

    The bones may form cycles and separate parts, and a joint may have none.

    Attributes:
        bones: Pairs of joint numbers, from 0. In a tree they are (parent, child).
        hips: The left and the right hip, whose line tells which way a body faces, or None.
        names: Of the joints, as `joint_name` spells them, or None.
        joints: How many there are.

    Examples:
        >>> triangle_and_a_lone_joint = Skeleton.of([(0, 1), (1, 2), (2, 0)], joints=4)
        >>> Skeleton.of([(0, 1), (0, 2)], names=["Pelvis", "L_Hip", "R_Hip"]).hips
        (1, 2)
    """

    bones: tuple[tuple[int, int], ...]
    hips: tuple[int, int] | None = None
    names: tuple[str, ...] | None = None
    joints: int = field(default=0, repr=False)  # checkpoints hold a hash of the repr

    def __post_init__(self) -> None:
        if not 1 <= len(self.bones) <= MAX_BONES:
            raise ValueError(f"bones: expected 1 to {MAX_BONES}, got {len(self.bones)}")
        if not self.joints:
            count = len(self.names) if self.names else 1 + max(map(max, self.bones))
            object.__setattr__(self, "joints", count)
        if not 2 <= self.joints <= MAX_JOINTS:
            raise ValueError(f"bones: expected 2 to {MAX_JOINTS} joints, got {self.joints}")
        for bone in self.bones:
            self._check_pair("bones", bone)
        if self.hips is not None:
            self._check_pair("hips", self.hips)
        if self.names is not None and not len(self.names) == len(set(self.names)) == self.joints:
            raise ValueError(
                f"joint names: expected {self.joints} different ones, got {list(self.names)}"
            )

    def _check_pair(self, what: str, pair: tuple[int, int]) -> None:
        if pair[0] == pair[1] or min(pair) < 0 or max(pair) >= self.joints:
            raise ValueError(
                f"{what}: expected two different joints from 0 to {self.joints - 1}, "
                f"got {list(pair)}"
            )

    @classmethod
    def of(
        cls,
        bones: Iterable[Iterable[int]],
        hips: Iterable[int] | None = None,
        names: Iterable[str] | None = None,
        joints: int = 0,
    ) -> "Skeleton":
        """A skeleton from lists or arrays.

        Args:
            bones: Pairs of joint numbers, from 0. A pair that comes again, in either order, is the
                same bone.
            hips: The left and the right hip. By default those that `names` calls so, if any.
            names: One for each joint. Without them, the Kinect, MSR and NTU skeletons are
                recognised by their bones and hips, and get theirs.
            joints: How many there are. By default as many as `names`, or as `bones` needs.

        Returns:
            The skeleton.
        """
        distinct: dict[frozenset[int], tuple[int, int]] = {}
        for a, b in bones:
            distinct.setdefault(frozenset((a, b)), (int(a), int(b)))
        spelled = None if names is None else tuple(map(joint_name, names))
        if hips is None and spelled and {"left hip", "right hip"} <= set(spelled):
            hips = spelled.index("left hip"), spelled.index("right hip")
        if hips is not None:
            left, right = hips
            hips = int(left), int(right)
        found = cls(tuple(distinct.values()), hips, spelled, int(joints))
        known = (other.names for other in (KINECT, MSR, NTU) if found.numbers_joints_like(other))
        return found if spelled else replace(found, names=next(known, None))

    @property
    def root(self) -> int | None:
        """The first parent, if the bones are (parent, child) pairs that form one tree."""
        roots = set(range(self.joints)) - {child for _, child in self.bones}
        if len(roots) != 1 or len(self.bones) != self.joints - 1:
            return None
        reached = set(roots)
        while more := {child for parent, child in self.bones if parent in reached} - reached:
            reached |= more
        return roots.pop() if len(reached) == self.joints else None

    def numbers_joints_like(self, other: "Skeleton") -> bool:
        """Returns whether two skeletons have the same bones and hips, and no name in two places.

        Args:
            other: The second skeleton.
        """
        mine, theirs = self.names or (), other.names or ()
        return (
            set(self.bones) == set(other.bones)
            and (self.hips, self.joints) == (other.hips, other.joints)
            and all(mine.index(name) == theirs.index(name) for name in set(mine) & set(theirs))
        )

    def order_in(self, other: "Skeleton") -> list[int]:
        """Returns the number that another skeleton gives to each of these joints.

        Args:
            other: Its joints are matched by name, unless it has the same bones.

        Raises:
            ValueError: If a joint is missing there, or there are no names to go by.
        """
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
        """Returns each joint's twin on the other side of the body, or itself if in the middle.

        Raises:
            ValueError: If neither the names nor the symmetry of a tree with hips tell.
        """
        for order in (self._twins_by_name(), self._twins_by_shape()):
            if order is None or order == sorted(order):
                continue
            if self.hips is None or order[self.hips[0]] == self.hips[1]:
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
        root, hips = self.root, self.hips
        if root is None or hips is None:
            return None
        children = defaultdict(list)
        for parent, child in self.bones:
            children[parent].append(child)

        def branches(joint: int) -> dict[str, list[int]]:
            by_shape = defaultdict(list)
            for child in children[joint]:
                inside = sorted(shape for shape, alike in branches(child).items() for _ in alike)
                by_shape[f"({'hip' * (child in hips)}{''.join(inside)})"].append(child)
            return by_shape

        order = list(range(self.joints))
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
