"""A user's own bones, written out or in a file."""

import re
from dataclasses import dataclass
from pathlib import Path

from hoikernels.data.io.files import blaming
from hoikernels.data.io.json_file import read_json
from hoikernels.data.io.tables import Table, column_key, read_table
from hoikernels.data.skeletons.known import SKELETONS, bones_of, known_skeleton
from hoikernels.data.skeletons.skeleton import BONES, Skeleton, joint_name

FROM_DATA = "auto"

_Joint = int | str
_Pair = tuple[_Joint, _Joint]
_HEADINGS = {"parent", "child", "from", "to", "source", "target", "start", "a", "joint1", "jointa"}


@dataclass
class _File:
    bones: list[_Pair] | None = None
    edges: list[_Pair] | None = None
    names: list[str] | None = None
    joint_names: list[str] | None = None
    hips: _Pair | None = None


@dataclass(frozen=True)
class Edges:
    """Bones between joints that are numbered from 0, or named."""

    pairs: list[_Pair]
    names: list[str] | None = None
    hips: _Pair | None = None

    @property
    def least_joints(self) -> int:
        ends = {str(end) for pair in self.pairs for end in pair}
        if self.names is None and all(map(str.isdecimal, ends)):
            return 1 + max(map(int, ends), default=0)
        return len(self.names or ends)

    def skeleton(self, joints: int, names: tuple[str, ...] | None) -> Skeleton:
        """For a file with so many joints, and perhaps with names for them."""
        names = names if self.names is None else tuple(map(joint_name, self.names))

        def number(joint: _Joint) -> int:
            if str(joint).isdecimal():
                return int(joint)
            if names is None or joint_name(str(joint)) not in names:
                raise ValueError(
                    f"no joint is named '{joint}'; number them from 0, or list 'names'"
                )
            return names.index(joint_name(str(joint)))

        with blaming("--skeleton"):
            bones = [(number(a), number(b)) for a, b in self.pairs]
            hips = self.hips and map(number, self.hips)
            return Skeleton.of(bones, hips, names, 0 if names else joints)


def chosen_skeleton(choice: Skeleton | Path | str) -> Skeleton | Edges | str:
    """A known skeleton, the edges in a text such as "0-1-2,1-3" or in a file, or `FROM_DATA`."""
    if isinstance(choice, Skeleton) or choice == FROM_DATA:
        return choice
    if re.fullmatch(r"\d+(-\d+)+([, ]+\d+(-\d+)+)*", text := str(choice).strip()):
        return Edges([*bones_of(text)])
    if Path(choice).suffix:
        with blaming(choice):
            return _read_edges(Path(choice))
    try:
        return known_skeleton(text)
    except ValueError:
        raise ValueError(
            f"--skeleton: expected one of {', '.join(SKELETONS)}, edges such as 0-1,1-2, a file of "
            f"edges, or {FROM_DATA}; got '{text}'"
        ) from None


def _read_edges(path: Path) -> Edges:
    if path.suffix.lower() != ".json":
        return Edges(_listed(read_table(path)))
    found = read_json(path, _File | list[_Pair])
    file = _File(found) if isinstance(found, list) else found
    if not (pairs := file.bones or file.edges):
        raise ValueError("expected a list of pairs of joints, alone or as 'bones'")
    return Edges(pairs, file.names or file.joint_names, file.hips)


def _listed(table: Table) -> list[_Pair]:
    """Two joints on each line, in two cells or as "0-1". A first line of names may be a bone."""
    BONES.check(len(table) // 2)  # each may be listed both ways
    rows = [*zip(*map(table.texts, range(min(table.width, 3))), strict=True)]
    if table.header and column_key(table.header[0]) not in _HEADINGS:
        rows.insert(0, tuple(table.header))
    pairs = [row if len(row) > 1 else row[0].split("-") for row in rows]
    for pair in pairs:
        if len(pair) != 2 or not all(pair):
            raise ValueError(f"expected two joints on each line, got '{', '.join(pair)}'")
    return [(a, b) for a, b in pairs]
