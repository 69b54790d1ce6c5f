"""Small English helpers."""

from collections.abc import Iterable, Sequence


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Iterable[str], conjunction: str = "and", most: int = 8) -> str:
    """`a, b and c`."""
    words = list(items)
    if len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def sized(count: int, noun: str) -> str:
    """`a 40-byte block`, `an 8-byte block`."""
    leading = f"{count:,}".partition(",")[0]
    article = "an" if leading[0] == "8" or leading in ("11", "18") else "a"
    return f"{article} {count:,}-byte {noun}"


def capitalised(sentence: str) -> str:
    return sentence[:1].upper() + sentence[1:]


def number(digits: str) -> int:
    """Valgrind writes commas between thousands."""
    return int(digits.replace(",", ""))


def percent(part: float, whole: float) -> str:
    share = 100 * part / whole if whole else 0
    return "<0.1%" if 0 < share < 0.05 else f"{share:.1f}%"


def rough_percent(part: float, whole: float) -> str:
    """In whole numbers, for a glance. Only all of it is 100%, and only none of it is 0%."""
    share = 100 * part / whole if whole else 0
    if 0 < share < 1:
        return "<1%"
    return "99%" if 99 < share < 100 else f"{share:.0f}%"


def rough_bytes(count: int) -> str:
    """Exact below a million."""
    for unit, size in (("GB", 10**9), ("MB", 10**6)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count:,} B"


def readable_bytes(count: int) -> str:
    """In the decimal units that the plots use."""
    for unit, size in (("TB", 10**12), ("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if abs(count) >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} B"


def encodable(text: object) -> str:
    """A path that is not UTF-8 leaves surrogates, which JSON cannot hold."""
    spelled = str(text)
    return spelled.encode(errors="surrogateescape").decode(errors="replace")


def ranks_in_words(ranks: Sequence[int]) -> str:
    is_range = len(ranks) > 2 and ranks[-1] - ranks[0] == len(ranks) - 1
    numbers = f"{ranks[0]} to {ranks[-1]}" if is_range else listed(map(str, ranks))
    return f"ranks {numbers}" if len(ranks) > 1 else f"rank {numbers}"


def duration(nanoseconds: int) -> str:
    for unit, size in (("s", 10**9), ("ms", 10**6), ("µs", 10**3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:,.1f} {unit}"
    return f"{nanoseconds} ns"
