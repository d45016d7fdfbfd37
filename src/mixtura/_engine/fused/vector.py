"""A SIMD vector of floats for compiled code. LLVM lowers it to whatever the CPU has.

Vectors take + − × ÷ with each other and with scalars, and a product followed by a sum is fused.
They come in three widths: one register (`lanes`), a few (`strip`), and a whole tile (`tile`).
A vector has the precision of the array that it was loaded from, and scalars are rounded to that.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

Vector: TypeAlias = Any


def _has_avx512() -> bool:
    chosen = numba.config.CPU_FEATURES
    return "+avx512f" in (binding.get_host_cpu_features().flatten() if chosen is None else chosen)


# A strip is as wide as lets four running sums stay in registers: 32 with AVX-512, 16 without.
LANES, STRIP = (8, 32) if _has_avx512() else (4, 8)
TILE = 128

_SINGLE, _DOUBLE, _INT32, _INT64 = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(64)
_FUSE = ("contract",)
_MANTISSA_BITS = 52


class _VectorType(types.Type):
    def __init__(self, width: int, dtype: Any = types.float64) -> None:
        self.width, self.dtype = width, dtype
        super().__init__(name=f"{dtype}x{width}")

    @property
    def lowered(self) -> Any:
        return ir.VectorType(_DOUBLE if self.dtype == types.float64 else _SINGLE, self.width)


class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        super().__init__(manager, vector, vector.lowered)


register_model(_VectorType)(_VectorModel)


def _shuffle(builder: Any, value: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(value, value, ir.VectorType(_INT32, len(picks))(picks))


def _widen(builder: Any, value: Any, vector: _VectorType) -> Any:
    """The value itself if it is a vector, else the scalar in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    if value.type != (element := vector.lowered.element):
        value = (builder.fpext if element == _DOUBLE else builder.fptrunc)(value, element)
    single = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT32(0))
    return _shuffle(builder, single, [0] * vector.width)


def _pieces(builder: Any, value: Any, width: int) -> list[Any]:
    starts = range(0, value.type.count, width)
    return [_shuffle(builder, value, range(start, start + width)) for start in starts]


def _fold(builder: Any, value: Any, width: int) -> Any:
    """Sum pieces of the vector until `width` lanes remain, with few partial sums alive at once."""
    if value.type.count > 4 * LANES:
        value = functools.reduce(builder.fadd, _pieces(builder, value, 4 * LANES))
    while value.type.count > width:
        value = builder.fadd(*_pieces(builder, value, value.type.count // 2))
    return value


def _address(context: Any, builder: Any, signature: Any, args: Any, width: int) -> Any:
    """A vector pointer to array[i, j], from the first three arguments. Nothing is checked."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = builder.add(builder.mul(args[1], builder.extract_value(array.shape, 1)), args[2])
    pointer = builder.gep(array.data, [offset], inbounds=True)
    return builder.bitcast(
        pointer, _VectorType(width, signature.args[0].dtype).lowered.as_pointer()
    )


def _first_vector(*operands: Any) -> Any:
    return next((operand for operand in operands if isinstance(operand, _VectorType)), None)


def _define_arithmetic(symbol: Callable[..., Any], instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = (_widen(builder, value, signature.return_type) for value in args)
        return getattr(builder, instruction)(*operands, flags=_FUSE)

    type_callable(symbol)(lambda context: lambda left, right: _first_vector(left, right))
    lower_builtin(symbol, _VectorType, _VectorType)(lower)
    lower_builtin(symbol, _VectorType, types.Float)(lower)
    lower_builtin(symbol, types.Float, _VectorType)(lower)


_define_arithmetic(operator.add, "fadd")
_define_arithmetic(operator.iadd, "fadd")
_define_arithmetic(operator.sub, "fsub")
_define_arithmetic(operator.isub, "fsub")
_define_arithmetic(operator.mul, "fmul")
_define_arithmetic(operator.truediv, "fdiv")


def _loader(width: int) -> Any:
    def load(typing: Any, array: Any, i: Any, j: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_address(context, builder, signature, args, width), align=4)

        return _VectorType(width, array.dtype)(array, types.intp, types.intp), lower

    return intrinsic(load)


def _filler(width: int) -> Any:
    def fill(typing: Any, value: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return _widen(builder, args[0], signature.return_type)

        return _VectorType(width)(types.float64), lower

    return intrinsic(fill)


def _zeros(width: int) -> Any:
    def zeros(typing: Any, array: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return signature.return_type.lowered(None)

        return _VectorType(width, array.dtype)(array), lower

    return intrinsic(zeros)


# lanes(array, i, j) is array[i, j : j + LANES] of a contiguous matrix, and so on.
lanes, strip, tile = _loader(LANES), _loader(STRIP), _loader(TILE)
lanes_of, strip_of = _filler(LANES), _filler(STRIP)
zero_lanes, zero_strip = _zeros(LANES), _zeros(STRIP)  # In the precision of the given array.


def _store(typing: Any, array: Any, i: Any, j: Any, vector: Any) -> Any:
    """array[i, j : j + width] = vector"""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _address(context, builder, signature, args, vector.width), align=4)

    return types.void(array, types.intp, types.intp, vector), lower


def _add_to(typing: Any, array: Any, i: Any, j: Any, vector: Any) -> Any:
    """array[i, j : j + LANES] += vector, folded to one register."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = _address(context, builder, signature, args, LANES)
        updated = builder.fadd(builder.load(address, align=8), _fold(builder, args[3], LANES))
        builder.store(updated, address, align=8)

    return types.void(array, types.intp, types.intp, vector), lower


def _dot(typing: Any, left: Any, right: Any) -> Any:
    """Partial sums of left × right, from four independent chains of multiply-adds."""
    width = 4 * LANES

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, *rest = zip(*(_pieces(builder, value, width) for value in args), strict=True)
        partial = builder.fmul(*first)
        for pair in rest:
            partial = builder.fadd(partial, builder.fmul(*pair, flags=_FUSE), flags=_FUSE)
        return partial

    return _VectorType(width)(left, right), lower


def _total(typing: Any, vector: Any) -> Any:
    """The sum of all lanes."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.extract_element(_fold(builder, args[0], 1), _INT32(0))

    return vector.dtype(vector), lower


def _if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then` if left < right, else `otherwise` (as for NaN)."""
    vector = _first_vector(left, right, then, otherwise)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, yes, no = (_widen(builder, value, vector) for value in args)
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return vector(left, right, then, otherwise), lower


def _at_least(typing: Any, left: Any, right: Any) -> Any:
    """A number whose bit t is set if left ≥ right in lane t."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.fcmp_ordered(">=", *args)
        return builder.zext(builder.bitcast(flags, ir.IntType(left.width)), _INT64)

    return types.int64(left, right), lower


def _lowest_bit(typing: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.true_bit)

    return types.int64(types.int64), lower


def _on_bits(instruction: str) -> Any:
    """An intrinsic that shifts each lane's bits by the length of the mantissa."""

    def shift(typing: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            integers = ir.VectorType(_INT64, vector.width)
            distance = integers([_MANTISSA_BITS] * vector.width)
            bits = getattr(builder, instruction)(builder.bitcast(args[0], integers), distance)
            return builder.bitcast(bits, args[0].type)

        return vector(vector), lower

    return intrinsic(shift)


def _either_bits(typing: Any, vector: Any, scalar: Any) -> Any:
    """The bitwise or of each lane with a float."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        integers = ir.VectorType(_INT64, vector.width)
        operands = (builder.bitcast(_widen(builder, v, vector), integers) for v in args)
        return builder.bitcast(builder.or_(*operands), args[0].type)

    return vector(vector, types.float64), lower


def _take_ticket(typing: Any, counter: Any) -> Any:
    """Add one to counter[0] atomically, and return what it held."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = cgutils.create_struct_proxy(counter)(context, builder, args[0])
        return builder.atomic_rmw("add", array.data, _INT64(1), "monotonic")

    return types.int64(counter), lower


def _keep_loops_rolled(typing: Any) -> Any:
    """Stop LLVM from unrolling the caller's loops, which only slows short ones and the compile."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.function.attributes.add("optsize")

    return types.void(), lower


keep_loops_rolled = intrinsic(_keep_loops_rolled)
store, add_to, dot, total = map(intrinsic, (_store, _add_to, _dot, _total))
if_less, either_bits, take_ticket = map(intrinsic, (_if_less, _either_bits, _take_ticket))
at_least, lowest_bit = map(intrinsic, (_at_least, _lowest_bit))
mantissa_to_exponent, exponent_to_mantissa = _on_bits("shl"), _on_bits("lshr")
