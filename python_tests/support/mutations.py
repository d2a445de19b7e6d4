"""Damages files at random."""

import io
import re
import zipfile

import numpy as np

WORDS = [
    *b"0 -1 1 2 0.5 129 1000000000 99999999999999999999 1e30 1e39 1e999 1e-320 nan NaN inf".split(),
    *b'null true [] {} [[]] "" "x" {"a":1} begin end root : # , ; \\ " < &a; \0 \xff'.split(),
    *(b"", b"\n", b"\r", "\u00b2 \u0663".encode(), b"9" * 5000),
]
ARRAY_CHANGES = [
    *(
        lambda a, kind=kind: a.astype(kind)
        for kind in ["i1", "u8", "f2", ">f8", "g", "c8", "?", "U3", ">U9", "S3", "M8[s]"]
    ),
    *(lambda a, v=v: np.full(a.shape, v) for v in (0, -1, 2**62, 1e300, np.nan, "", "\u00e9")),
    *(np.ravel, np.transpose, np.flip, np.asfortranarray),
    *(lambda a: a[:0], lambda a: a[..., :0], lambda a: a[1:], lambda a: a[0], lambda a: a[None]),
]


def mutated(content, random):
    for _ in range(random.choice([1, 1, 2, 4])):
        content = random.choice([_bytes, _word, _word, _value, _value, _lines])(content, random)
    return content


def _bytes(content, random):
    at = random.randrange(len(content) + 1)
    middle = random.choice([b"", random.randbytes(1), b"\xff" * 4, random.choice(WORDS)])
    return content[:at] + middle + content[at + random.choice([0, 1, len(middle), 10**9]) :]


def _word(content, random, pattern=rb"[\w.+-]+"):
    start, end = random.choice([m.span() for m in re.finditer(pattern, content)] or [(0, 0)])
    return content[:start] + random.choice(WORDS) + content[end:]


def _value(content, random):
    return _word(content, random, rb'"[^"]*"(?!:)|\[[^][]*\]|-?\d[\d.]*')


def _lines(content, random):
    lines = content.splitlines(keepends=True) or [b""]
    at, other = (random.randrange(len(lines)) for _ in range(2))
    lines[at : at + random.randrange(2)] = lines[other : other + random.randrange(3)]
    return b"".join(lines)


def mutated_npz(content, random):
    """Mostly with right checksums, which would otherwise hide what lies behind them."""
    if random.random() < 0.2:
        tail = random.choice([len(content), 600])  # the list of members is at the end
        return content[:-tail] + _bytes(content[-tail:], random)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    member = members.pop(name := random.choice(sorted(members)))
    if (choice := random.random()) < 0.6:
        members[name] = _other_array(member, random)
    elif choice < 0.8:
        members[name] = mutated(member[:128], random).ljust(128)[:128] + member[128:]
    elif choice < 0.95:
        at = random.randrange(128, len(member))
        members[name] = member[:at] + random.randbytes(1) + member[at + 1 :]
    with zipfile.ZipFile(file := io.BytesIO(), "w", random.choice([0, 8])) as archive:
        for name, member in members.items():
            archive.writestr(name, member)
    return file.getvalue()


def _other_array(member, random):
    with np.errstate(all="ignore"):
        while True:
            try:
                array = random.choice(ARRAY_CHANGES)(np.load(io.BytesIO(member)))
                np.save(file := io.BytesIO(), array)
                return file.getvalue()
            except (ValueError, IndexError, OverflowError):
                continue  # this change does not suit this array
