"""Published results on the real data."""

# (data set, radius, test series that their nearest training series labels wrongly)
NEAREST_NEIGHBOUR_ERRORS = [
    ("GunPoint", None, 14),
    ("GunPoint", 0, 13),
    ("ItalyPowerDemand", None, 51),
    ("ItalyPowerDemand", 0, 46),
    ("ArrowHead", None, 52),
    ("ArrowHead", 0, 35),
    ("JapaneseVowels", None, 19),
]
