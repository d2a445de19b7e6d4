"""Puts interactions into words: "cut instr" with a knife is "cuts with the knife"."""

import re
from collections import Counter
from collections.abc import Mapping

from hoikernels.data.scenes.class_names import HICO_DET_VERBS
from hoikernels.data.scenes.triplets import plain_name

_SOMETHING = "something"
# V-COCO's roles where the verb alone would not do, with an object and with none.
_ROLES = {
    "cut instr": ("cuts with {}", "is cutting"),
    "drink instr": ("drinks from {}", "is drinking"),
    "eat instr": ("eats with {}", "is eating"),
    "hit instr": ("swings {}", "swings at something"),
    "jump instr": ("jumps with {}", "is jumping"),
    "lay instr": ("lies on {}", "is lying down"),
    "look obj": ("looks at {}", "looks at something"),
    "point instr": ("points with {}", "is pointing"),
    "sit instr": ("sits on {}", "is sitting"),
    "skateboard instr": ("is skateboarding", "is skateboarding"),
    "ski instr": ("is skiing", "is skiing"),
    "snowboard instr": ("is snowboarding", "is snowboarding"),
    "surf instr": ("is surfing", "is surfing"),
    "talk on phone instr": ("talks on {}", "is on the phone"),
    "work on computer instr": ("works on {}", "works on a computer"),
}
_VERBS = {verb.split("_")[0] for verb in HICO_DET_VERBS} - {"no"}


def box_names(kinds: Mapping[int, str]) -> dict[int, str]:
    """From the categories of some nodes: "knife" if there is one, and else "knife 3" for node 3."""
    counts = Counter(kinds.values())
    return {
        node: kind.replace("_", " ") + (f" {node}" if counts[kind] > 1 else "")
        for node, kind in kinds.items()
    }


def noun(name: str) -> str:
    """A box's name within a sentence."""
    return name if name[-1:].isdigit() else f"the {name}"


def predicate(action: str, thing: str | None) -> str:
    """What a person does, to the box of this name or to none.

    The actions of V-COCO and HICO-DET are conjugated. Any other stays as its user wrote it.
    """
    target, name = _SOMETHING if thing is None else noun(thing), plain_name(action)
    if name in _ROLES:
        return _ROLES[name][thing is None].format(target)
    verb, *rest = re.sub(r" (obj|instr)$", "", name).split() or [""]
    if verb in _VERBS:
        return " ".join([_third_person(verb), *rest, target])
    return action.replace("_", " ") + ("" if thing is None else f" {target}")


def _third_person(verb: str) -> str:
    if re.search("[^aeiou]y$", verb):
        return f"{verb[:-1]}ies"
    return verb + ("es" if verb.endswith(("s", "sh", "ch", "o")) else "s")
