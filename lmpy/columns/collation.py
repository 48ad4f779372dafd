"""English dictionary order, whatever the machine's locale.

>>> from lmpy.columns.collation import dictionary_order
>>> sorted(["pear", "Fig", "éclair", "apple", "fig"], key=dictionary_order)
['apple', 'éclair', 'fig', 'Fig', 'pear']

As in the Unicode collation algorithm, the letters decide; accents break a tie, and then case.
"""

import unicodedata

_MARKS = "\t\n\r _-–—,;:!¡?¿.·'‘’\"“”«»()[]{}§¶@*/\\&#%‰`´^°©®+±÷×<=>¬|¦~−≤≥¤¢$£¥€"
_MARK_ORDER = {mark: i for i, mark in enumerate(_MARKS)}
_ACCENT_ORDER = {accent: i + 1 for i, accent in enumerate("\u0301\u0300\u0306\u0302\u030c\u030a\u0308\u030b\u0303")}
# Letters that Unicode does not decompose, but that sort as a plain letter with an accent.
_RESPELT = str.maketrans(
    {"ß": "s\u0338s", "æ": "a\u0338e", "Æ": "A\u0338E", "œ": "o\u0338e", "Œ": "O\u0338E"}
    | {odd: plain + "\u0338" for odd, plain in zip("øØłŁđĐðÐ", "oOlLdDdD")}
)


def dictionary_order(text: str) -> tuple[list[tuple[int, int]], list[int], list[bool], str]:
    letters, accents, capitals = [], [], []
    for character in unicodedata.normalize("NFKD", text.translate(_RESPELT)):
        if unicodedata.combining(character):
            accents.append(_ACCENT_ORDER.get(character, ord(character)))
            continue
        if character in _MARK_ORDER:
            letters.append((0, _MARK_ORDER[character]))
        else:
            letters.append((2 if character.isalnum() else 1, ord(character.lower()[0])))
        accents.append(0)
        capitals.append(character.isupper())
    return letters, accents, capitals, text
