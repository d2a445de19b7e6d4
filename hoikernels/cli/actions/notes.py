"""What the `actions` commands say of clips that were repaired, or not used whole."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from hoikernels.cli.common import note
from hoikernels.data import ClipSet
from hoikernels.data.io.notices import listed

_REMARKS = {
    "left_out": "Left out {count}, with no usable frame",
    "dropped_bodies": "Kept only the one or two bodies that move most in {count}",
    "ignored_partners": "Ignored the second person, as training had none, in {count}",
    "unlabelled": "Left out {count}, with no label",
    "trained_on": "Left {count} out of the score, for being among the training clips",
    "unknown_labels": "No training clip has the label of {count}, which cannot be right",
    "never_held_out": "Could not score {count}, as their class would be missing from training",
    "oddly_oriented": "The bodies point another way than in training in {count}",
}


class ClipNotes:
    """Prints each remark when it is made, and keeps all the names for `--json`."""

    def __init__(self) -> None:
        counts = dict.fromkeys(("filled_frames", "filled_clips", "filled_joints"), 0)
        self.facts: dict[str, Any] = {**counts, "skipped": {}, **{key: [] for key in _REMARKS}}

    def add(self, key: str, names: Collection[str]) -> None:
        known = set(self.facts[key])
        if new := [name for name in names if name not in known]:
            self.facts[key] += new
            note(f"{_REMARKS[key].format(count=counted(len(new), 'clip'))}: {listed(new)}")

    def add_reading(self, *sets: ClipSet) -> None:
        self.facts["assumed"] = [*dict.fromkeys(one for data in sets for one in data.assumed)]
        for remark in self.facts["assumed"]:
            note(remark)
        frames = [count for data in sets for count in data.filled_frames.values()]
        joints = sum(count for data in sets for count in data.filled_joints.values())
        self.facts.update(filled_frames=sum(frames), filled_clips=len(frames), filled_joints=joints)
        if frames:
            single = f", among them {counted(joints, 'single joint')}" if joints else ""
            names = listed([name for data in sets for name in data.filled_frames])
            places = f"{counted(sum(frames), 'frame')} of {counted(len(frames), 'clip')}"
            note(f"Filled gaps in {places}{single}: {names}")
        self.add("left_out", [name for data in sets for name in data.left_out])
        self.add("dropped_bodies", [name for data in sets for name in data.dropped_bodies])
        self.facts["skipped"] = {path: why for data in sets for path, why in data.skipped.items()}
        by_reason = defaultdict(list)
        for path, reason in self.facts["skipped"].items():
            by_reason[reason].append(path)
        for reason, paths in by_reason.items():
            note(f"Skipped {counted(len(paths), 'file')} ({reason}): {listed(paths)}")

    def labelled(self, data: ClipSet) -> ClipSet:
        """The clips that have a label. Raises if none has."""
        kept = data.where(lambda clip: clip.label is not None)
        if not kept.clips:
            raise ValueError(
                f"{data.clips[0].name}: has no label, nor has any other clip; put them in a "
                "folder for each class"
            )
        self.add("unlabelled", [clip.name for clip in data.clips if clip.label is None])
        return kept


def counted(count: int, thing: str) -> str:
    return f"{count} {thing}{'s' * (count != 1)}"
