"""Small pieces of LLVM code that need no place on the stack."""

from typing import Any

from numba.core.datamodel import default_manager


def require_fields(kind: Any, *names: str) -> None:
    """Refuse a Numba whose struct for this type has other fields. It then compiles as usual."""
    if set(default_manager[kind]._fields) != set(names):
        raise ImportError(f"this Numba lays out {kind} in another way")


def struct_of(context: Any, builder: Any, kind: Any, **fields: Any) -> Any:
    """A value of a type that Numba holds as a struct. The fields that are left out are zero."""
    model = context.data_model_manager[kind]
    struct = model.get_value_type()(None)
    for name, value in fields.items():
        struct = model.set(builder, struct, value, name)
    return struct


def span(builder: Any, start: Any, stop: Any) -> Any:
    """How many integers lie from `start` up to `stop`."""
    count, zero = builder.sub(stop, start), start.type(0)
    return builder.select(builder.icmp_signed(">", count, zero), count, zero)
