"""The sizes and layouts of a program's variables, from its debug information."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from valgrind_lsp.system.binary import open_elf
from valgrind_lsp.system.line_table import unit_heads

_MAX_DEPTH = 6  # Of pointers and nested members, since a type may refer to itself.
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "reference_type")
_SCOPES = ("subprogram", "lexical_block", "namespace")


@dataclass(frozen=True, slots=True)
class Member:
    name: str
    offset: int
    type: "Type"


@dataclass(frozen=True, slots=True)
class Type:
    size: int = 0  # 0 if it is not known.
    element: "Type | None" = None  # Of a pointer or an array.
    is_pointer: bool = False
    members: tuple[Member, ...] = ()
    is_plain: bool = False  # Its layout is wholly known, and `memset` may clear it.

    def member(self, name: str) -> "Type | None":
        return next((each.type for each in self.members if each.name == name), None)


def type_of_variable(program: Path, sources: Sequence[str], name: str, line: int) -> Type | None:
    """Of the variable declared on that line, in a unit compiled from a file named in `sources`.

    The likeliest should come first, as reading a unit of C++ takes a third of a second.
    """
    with open_elf(program) as elf:
        units = ((Path(_name(each.get_top_DIE())).name, each.cu_offset) for each in unit_heads(elf))
        for _, offset in sorted((sources.index(file), at) for file, at in units if file in sources):
            top = elf.get_dwarf_info().get_CU_at(offset).get_top_DIE()
            found = {
                _type(each, 0)
                for each in _variables(top)
                if _name(each) == name and _value(each, "decl_line") == line
            }
            if found:  # A template's instances may differ.
                return found.pop() if len(found) == 1 else None
    return None


def _variables(scope: Any) -> Iterator[Any]:
    for entry in scope.iter_children():
        if _tag(entry) in ("variable", "formal_parameter"):
            yield entry
        elif _tag(entry) in _SCOPES and _name(entry) not in ("std", "__gnu_cxx"):
            yield from _variables(entry)


def _type(owner: Any, depth: int) -> Type:
    """The type that an entry refers to."""
    if depth > _MAX_DEPTH or "DW_AT_type" not in owner.attributes:
        return Type()
    entry = owner.get_DIE_from_attribute("DW_AT_type")
    tag, size = _tag(entry), _value(entry, "byte_size") or 0
    if tag in _ALIASES:
        return _type(entry, depth)
    if tag == "pointer_type":
        size = size or entry.cu["address_size"]
        return Type(size, _type(entry, depth + 2), is_pointer=True, is_plain=True)
    if tag == "array_type":
        element = _type(entry, depth + 1)
        size = element.size
        for extent in entry.iter_children():
            last = _value(extent, "upper_bound")
            size *= _value(extent, "count") or (0 if last is None else last + 1)
        is_flat = len(list(entry.iter_children())) == 1
        return Type(size, element if is_flat else None, is_plain=element.is_plain and size > 0)
    if tag in ("structure_type", "class_type"):
        return _structure(entry, size, depth)
    return Type(size, is_plain=tag in ("base_type", "enumeration_type"))


def _structure(entry: Any, size: int, depth: int) -> Type:
    members, is_plain = [], size > 0
    for child in entry.iter_children():
        offset = _value(child, "data_member_location")
        if _tag(child) == "member" and offset is not None and not _value(child, "bit_size"):
            members.append(Member(_name(child), offset, _type(child, depth + 1)))
        elif _tag(child) in ("member", "inheritance", "subprogram"):
            is_plain = False
    is_plain = is_plain and all(each.type.is_plain for each in members)
    return Type(size, members=tuple(members), is_plain=is_plain)


def _tag(entry: Any) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def _name(entry: Any) -> str:
    name = entry.attributes.get("DW_AT_name")
    return name.value.decode(errors="replace") if name and isinstance(name.value, bytes) else ""


def _value(entry: Any, name: str) -> int | None:
    """None for one that is worked out at run time, such as the length of a variable array."""
    attribute = entry.attributes.get(f"DW_AT_{name}")
    if attribute is None or "ref" in attribute.form or not isinstance(attribute.value, int):
        return None
    return attribute.value
