"""Passes a named tuple of arrays through compiled code as one pointer.

Numba would spell out every word of every array at each call, hundreds in all, and spend most of
its time compiling that. Kernels can read a bundle's fields, and cannot make a bundle.
"""

import zlib
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba import extending, types

from mhkernels.support.numba_internals import AttributeTemplate

T = TypeVar("T", bound=type)
WORD = 8


class BundleType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, fields: dict[str, Any]) -> None:
        self.fields = fields
        super().__init__(f"{name}({', '.join(f'{key}: {kind}' for key, kind in fields.items())})")

    @property
    def mangling_args(self) -> tuple[str, tuple[int]]:
        """A short name for symbols."""
        return self.name.partition("(")[0], (zlib.crc32(self.name.encode()),)


def bundle(kind: T) -> T:
    """Decorates a `NamedTuple` class."""

    @extending.typeof_impl.register(kind)  # type: ignore[untyped-decorator]
    def _typeof(value: Any, _context: Any) -> BundleType:
        fields = {name: numba.typeof(field) for name, field in value._asdict().items()}
        return BundleType(kind.__name__, fields)

    return kind


@extending.register_model(BundleType)
class _Model(extending.models.PrimitiveModel):  # type: ignore[misc]
    """A pointer to the fields. A bundle within a bundle lies in place."""

    def __init__(self, manager: Any, kind: BundleType) -> None:
        members = []
        for field in kind.fields.values():
            member = manager.lookup(field).get_value_type()
            members.append(member.pointee if isinstance(field, BundleType) else member)
        super().__init__(manager, kind, ir.LiteralStructType(members).as_pointer())

    def from_argument(self, _builder: Any, value: Any) -> Any:
        """Tell LLVM that no store changes the fields, so that it reads them outside loops."""
        if isinstance(value, ir.Argument):
            value.attributes.dereferenceable, value.attributes.align = _size(self.fe_type), WORD
            value.add_attribute("noalias")
            set.add(value.attributes, "readonly")  # llvmlite's own add() has not heard of it.
        return value


def _size(kind: Any) -> int:
    """In bytes. An array is five words, a shape and strides."""
    if isinstance(kind, BundleType):
        return sum(map(_size, kind.fields.values()))
    return WORD * (5 + 2 * kind.ndim if isinstance(kind, types.Array) else 1)


def _field(builder: Any, pointer: Any, position: int) -> Any:
    return builder.gep(pointer, [ir.IntType(32)(0), ir.IntType(32)(position)], inbounds=True)


@extending.unbox(BundleType)  # type: ignore[untyped-decorator]
def _unbox(kind: BundleType, value: Any, c: Any) -> Any:
    with c.builder.goto_entry_block():
        pointer = c.builder.alloca(c.context.get_value_type(kind).pointee)
    failed = ir.IntType(1)(0)
    for position, field in enumerate(kind.fields.values()):
        native = c.unbox(field, c.pyapi.tuple_getitem(value, position))
        member = c.builder.load(native.value) if isinstance(field, BundleType) else native.value
        c.builder.store(member, _field(c.builder, pointer, position))
        failed = c.builder.or_(failed, native.is_error)
    return extending.NativeValue(pointer, is_error=failed)


@extending.infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = BundleType

    def generic_resolve(self, kind: BundleType, name: str) -> Any:
        return kind.fields.get(name)


@extending.lower_getattr_generic(BundleType)  # type: ignore[untyped-decorator]
def _read(_context: Any, builder: Any, kind: BundleType, pointer: Any, name: str) -> Any:
    place, field = _field(builder, pointer, list(kind.fields).index(name)), kind.fields[name]
    return place if isinstance(field, BundleType) else builder.load(place)
