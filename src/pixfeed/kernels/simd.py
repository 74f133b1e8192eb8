"""Pointers and fixed-width vectors for kernels. All of pixfeed's LLVM IR is here.

A `@traced` function runs once, at compile time, on `Value`s and `Pointer`s whose operators emit code into the calling
kernel. Its Python loops and lists are therefore unrolled; `loop` and `when` make real loops and branches. That compiles
far faster than typing each vector operation in Numba. Everything lowers to generic LLVM operations, so LLVM picks
AVX-512, AVX2 or NEON itself, and no address of this process gets into the cached code.
"""

import inspect
import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, get_args

import numpy as np
from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model
from numba.np.numpy_support import as_dtype, from_dtype
from numpy.typing import DTypeLike

_FEATURES = binding.get_host_cpu_features().flatten() if config.CPU_FEATURES is None else config.CPU_FEATURES
# Code that holds many vectors at once takes this width, or they would not fit the registers.
REGISTER_BYTES = 64 if "+avx512bw" in _FEATURES else 32

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_code: Any = None  # The builder of the function being traced. Numba compiles under one global lock.


def _llvm_type(dtype: np.dtype[Any], lanes: int = 0) -> Any:
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return ir.VectorType(element, lanes) if lanes else element


def _call(name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return _code.call(cgutils.get_or_insert_function(_code.module, signature, name), arguments)


def _arithmetic(signed: str, unsigned: str = "", floating: str = "") -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        left, right = self.raw, self.like(other).raw
        if self.dtype.kind == "f":
            return Value(getattr(_code, floating)(left, right, flags=["contract"]), self.dtype)
        name = signed if self.dtype.kind == "i" else unsigned or signed
        return Value(getattr(_code, name)(left, right), self.dtype)

    return apply


def _comparison(symbol: str) -> Callable[[Value, Any], Value]:
    def apply(self: Value, other: Any) -> Value:
        compare = {"f": _code.fcmp_ordered, "i": _code.icmp_signed}.get(self.dtype.kind, _code.icmp_unsigned)
        return Value(compare(symbol, self.raw, self.like(other).raw), bool)

    return apply


class Value:
    """A number or a vector. The right operand takes the left one's type, and integers wrap."""

    def __init__(self, raw: Any, dtype: DTypeLike) -> None:
        self.raw, self.dtype, self.lanes = raw, np.dtype(dtype), getattr(raw.type, "count", 0)

    __add__ = __radd__ = _arithmetic("add", floating="fadd")
    __mul__ = __rmul__ = _arithmetic("mul", floating="fmul")
    __sub__ = _arithmetic("sub", floating="fsub")
    __truediv__ = _arithmetic("sdiv", "udiv", "fdiv")
    __and__, __or__, __xor__ = _arithmetic("and_"), _arithmetic("or_"), _arithmetic("xor")
    __lshift__, __rshift__ = _arithmetic("shl"), _arithmetic("ashr", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    equals = _comparison("==")

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __bool__(self) -> bool:
        raise TypeError("a traced value is not known at compile time: use `when` or `where`")

    def like(self, other: Any) -> Value:
        """`other` with this one's type and lanes."""
        return constant(other, self.dtype, self.lanes)

    def to(self, dtype: DTypeLike) -> Value:
        """Convert each lane. Floats go to integers toward zero, and must fit."""
        old, new = self.dtype, np.dtype(dtype)
        if old.kind == "f":
            name = "fptosi" if new.kind != "f" else "fpext" if new.itemsize > old.itemsize else "fptrunc"
        elif new.kind == "f":
            name = "sitofp" if old.kind == "i" else "uitofp"
        else:
            name = "trunc" if new.itemsize < old.itemsize else "sext" if old.kind == "i" else "zext"
        return Value(getattr(_code, name)(self.raw, _llvm_type(new, self.lanes)), new)

    def view(self, dtype: DTypeLike) -> Value:
        """The same bits as lanes of another type, little-endian."""
        new = np.dtype(dtype)
        return Value(_code.bitcast(self.raw, _llvm_type(new, self.lanes * self.dtype.itemsize // new.itemsize)), new)

    def where(self, then: Value, otherwise: Any) -> Value:
        return Value(_code.select(self.raw, then.raw, then.like(otherwise).raw), then.dtype)

    def at_most(self, limit: Value | float) -> Value:
        return (self < limit).where(self, limit)

    def at_least(self, limit: Value | float) -> Value:
        return (self > limit).where(self, limit)

    def clamp(self, low: Any, high: Any) -> Value:
        return self.at_least(low).at_most(high)

    def pick(self, lanes: Iterable[int], second: Value | None = None) -> Value:
        """The given lanes, where those of `second` are numbered on from this one's."""
        order = constant(list(lanes), np.int32)
        return Value(_code.shuffle_vector(self.raw, (self if second is None else second).raw, order.raw), self.dtype)

    def lane(self, index: int) -> Value:
        return Value(_code.extract_element(self.raw, _I32(index)), self.dtype)

    def first_true(self) -> Value:
        """The first true lane, or the number of lanes."""
        mask = _code.bitcast(self.raw, ir.IntType(self.lanes))
        count = _code.cttz(mask, cgutils.false_bit)
        return Value((_code.zext if self.lanes < 64 else _code.trunc)(count, _I64), np.int64)

    def ones(self) -> Value:
        """How many bits are set."""
        return Value(_code.ctpop(self.raw), self.dtype)

    def trailing_zeros(self) -> Value:
        return Value(_code.cttz(self.raw, cgutils.false_bit), self.dtype)

    def top(self, count: Value | int) -> Value:
        """The first 1 to 63 of 64 bits. Only the low 6 bits of `count` matter."""
        return (self.view(np.uint64) >> ((0 - count) & 63)).view(np.int64)

    def byte_swapped(self) -> Value:
        return Value(_code.bswap(self.raw), self.dtype)

    def opaque(self) -> Value:
        """The same value, which the optimiser cannot see through."""
        slot = cgutils.alloca_once(_code, self.raw.type)
        _code.store(self.raw, slot)
        return Value(_VolatileLoad.emit(slot, self.raw.type), self.dtype)


class _VolatileLoad(ir.LoadInstr):  # type: ignore[misc]
    @classmethod
    def emit(cls, slot: Any, result: Any) -> Any:
        load = cls(_code.block, slot, typ=result)
        _code._insert(load)
        return load

    def descr(self, text: list[str]) -> None:
        super().descr(text)
        text[-1] = text[-1].replace("load", "load volatile", 1)


def constant(value: Any, dtype: DTypeLike = np.int64, lanes: int = 0) -> Value:
    """A Python number, a list of them or a `Value`, as `dtype`. A single number fills all `lanes`."""
    dtype = np.dtype(dtype)
    if isinstance(value, list):
        return Value(ir.Constant(_llvm_type(dtype, len(value)), value), dtype)
    if not isinstance(value, Value):
        number = float(value) if dtype.kind == "f" else int(value)
        return Value(ir.Constant(_llvm_type(dtype, lanes), [number] * lanes if lanes else number), dtype)
    if lanes and not value.lanes:
        first = _code.insert_element(ir.Constant(_llvm_type(dtype, lanes), ir.Undefined), value.to(dtype).raw, _I32(0))
        return Value(first, dtype).pick([0] * lanes)
    return value.to(dtype)


def from_memory(values: list[int], dtype: DTypeLike) -> Value:
    """A constant that the optimiser cannot see, and that is read where it is used, so that it takes no register."""
    vector, name = constant(values, dtype).raw, f"{np.dtype(dtype)}_{'_'.join(map(str, values))}"
    if name not in _code.module.globals:
        cgutils.global_constant(_code.module, name, vector)
    return Value(_VolatileLoad.emit(_code.module.globals[name], vector.type), dtype)


class Pointer:
    """Memory without bounds. Kernels may index it and add to it; traced functions may also use the methods.

    A single integer is read as int64, so that signed and unsigned numbers never mix.
    """

    def __init__(self, raw: Any, dtype: DTypeLike) -> None:
        self.dtype = np.dtype(dtype)
        self.raw = _code.bitcast(raw, _llvm_type(self.dtype).as_pointer())

    def __add__(self, count: Any) -> Pointer:
        return Pointer(_code.gep(self.raw, [constant(count).raw]), self.dtype)

    def __getitem__(self, index: Any) -> Any:
        value = self.load(index, 0)
        return value if self.dtype.kind == "f" else value.to(np.int64)

    def __setitem__(self, index: Any, value: Any) -> None:
        self.store(index, constant(value, self.dtype))

    def view(self, dtype: DTypeLike) -> Pointer:
        return Pointer(self.raw, dtype)

    def address(self) -> Value:
        return Value(_code.ptrtoint(self.raw, _I64), np.int64)

    def _at(self, index: Any, lanes: int) -> Any:
        return _code.bitcast((self + index).raw, _llvm_type(self.dtype, lanes).as_pointer())

    def load(self, index: Any, lanes: int) -> Value:
        return Value(_code.load(self._at(index, lanes), typ=_llvm_type(self.dtype, lanes), align=1), self.dtype)

    def gather(self, indices: Value) -> Value:
        result = constant(0, self.dtype, indices.lanes).raw
        for lane in range(indices.lanes):
            result = _code.insert_element(result, self.load(indices.lane(lane), 0).raw, _I32(lane))
        return Value(result, self.dtype)

    def store(self, index: Any, value: Value) -> None:
        _code.store(value.to(self.dtype).raw, self._at(index, value.lanes), align=1)

    def stream(self, index: Any, value: Value) -> None:
        """Store past the caches. The place must be aligned to the vector's size, and `fence` must follow."""
        size = value.lanes * self.dtype.itemsize
        store = _code.store(value.to(self.dtype).raw, self._at(index, value.lanes), align=size)
        store.set_metadata("nontemporal", _code.module.add_metadata([_I32(1)]))

    def prefetch(self, index: Any) -> None:
        _call("llvm.prefetch.p0", ir.VoidType(), (self + index).view(np.uint8).raw, _I32(0), _I32(3), _I32(1))

    def exchange(self, value: Any) -> Value:
        """Atomically write `value`, and give what was there."""
        return Value(_code.atomic_rmw("xchg", self.raw, constant(value, self.dtype).raw, "acq_rel"), self.dtype)


def fence() -> None:
    _code.fence("seq_cst")


class Variable:
    """A value that `loop` and `when` bodies may change."""

    def __init__(self, initial: Value) -> None:
        self._slot, self._dtype = cgutils.alloca_once(_code, initial.raw.type), initial.dtype
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(_code.load(self._slot), self._dtype)

    @value.setter
    def value(self, value: Value) -> None:
        _code.store(value.raw, self._slot)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """`for i in loop(...)` is a loop at run time, upward. LLVM leaves it as written, which compiles faster."""
    with cgutils.for_range_slice(_code, constant(start).raw, constant(stop).raw, constant(step).raw) as (index, _):
        yield Value(index, np.int64)
        last = _code.block
    module = _code.module
    options = module.add_metadata([f"loop {len(module.metadata)}"])
    options.operands = (options, module.add_metadata(["llvm.loop.disable_nonforced"]))
    last.terminator.set_metadata("llvm.loop", options)


@contextmanager
def when(condition: Value, likely: bool | None = None) -> Iterator[None]:
    with _code.if_then(condition.raw, likely):
        yield


@contextmanager
def until_left() -> Iterator[Callable[[Value], AbstractContextManager[None]]]:
    """An endless loop. It gives `leave_if(condition)`, whose body runs on the way out."""
    start, end = _code.append_basic_block(), _code.append_basic_block()

    @contextmanager
    def leave_if(condition: Value) -> Iterator[None]:
        with when(condition, likely=False):
            yield
            _code.branch(end)

    _code.branch(start)
    _code.position_at_end(start)
    yield leave_if
    _code.branch(start)
    _code.position_at_end(end)


class _PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: DTypeLike) -> None:
        self.element = np.dtype(dtype)
        super().__init__(f"pixfeed.Pointer[{self.element}]")


@register_model(_PointerType)
class _PointerModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, pointer: _PointerType) -> None:
        super().__init__(manager, pointer, _llvm_type(pointer.element).as_pointer())


def _lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    def wrap(context: Any, kind: Any, raw: Any) -> Any:
        if isinstance(kind, _PointerType):
            return Pointer(raw, kind.element)
        if isinstance(kind, types.Array):
            return Pointer(context.make_array(kind)(context, _code, raw).data, as_dtype(kind.dtype))
        value = Value(raw, as_dtype(types.unliteral(kind)))
        return value.to(np.int64) if value.dtype.kind in "iu" else value

    def unwrap(result: Any) -> Any:
        return (result if isinstance(result, Pointer) or result.dtype.kind == "f" else result.to(np.int64)).raw

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        global _code
        _code = builder
        result = function(*(wrap(context, *pair) for pair in zip(signature.args, arguments, strict=True)))
        if isinstance(result, tuple):
            return context.make_tuple(builder, signature.return_type, list(map(unwrap, result)))
        return context.get_dummy_value() if result is None else unwrap(result)

    return lower


def _intrinsic(function: Callable[..., Any], result_type: Callable[..., Any]) -> Callable[..., Any]:
    def typing(_: Any, *arguments: Any) -> Any:
        return result_type(*arguments)(*arguments), _lowering(function)

    names = ["typing_context", *inspect.signature(function).parameters]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    typing.__dict__["__signature__"], typing.__name__ = inspect.Signature(parameters), function.__name__
    return intrinsic(typing)  # type: ignore[no-any-return]


def traced(function: Callable[..., Any]) -> Callable[..., Any]:
    """Let kernels call `function` with numbers and pointers. Its annotation says how many integers it returns."""
    returns = inspect.signature(function).return_annotation
    count = len(get_args(returns))
    result = types.void if returns is None else types.UniTuple(types.int64, count) if count else types.int64
    return _intrinsic(function, lambda *_: result)


def _pointer_to(dtype: DTypeLike) -> Callable[[Any], Pointer]:
    def convert(place: Any) -> Pointer:
        raw = place.raw if isinstance(place, Pointer) else _code.inttoptr(place.raw, ir.IntType(8).as_pointer())
        return Pointer(raw, dtype)

    return _intrinsic(convert, lambda _: _PointerType(dtype))


# Each takes an address, an array or another pointer.
bytes_at, int16s_at, int32s_at, int64s_at = map(_pointer_to, (np.uint8, np.int16, np.int32, np.int64))
floats_at, doubles_at = map(_pointer_to, (np.float32, np.float64))
pointer = _intrinsic(lambda array: array, lambda array: _PointerType(as_dtype(array.dtype)))
pointer_like = _intrinsic(
    lambda model, address: Pointer(_code.inttoptr(address.raw, model.raw.type), model.dtype), lambda model, _: model
)
# Numba would compile a kernel once more for each constant that it is called with, even as a loop's first value.
as_variable = _intrinsic(lambda number: number, lambda _: types.int64)
address_of = _intrinsic(lambda place: place.address(), lambda _: types.int64)


def _teach_numba(operation: Callable[..., Any], result_type: Callable[[Any], Any], *operands: Any) -> None:
    @infer_global(operation)
    class Typing(AbstractTemplate):  # type: ignore[misc]
        def generic(self, arguments: Any, _: Any) -> Any:
            return result_type(arguments[0])(*arguments) if isinstance(arguments[0], _PointerType) else None

    lower_builtin(operation, _PointerType, *operands)(_lowering(operation))


_teach_numba(operator.add, lambda kind: kind, types.Integer)
_teach_numba(
    operator.getitem, lambda kind: from_dtype(kind.element) if kind.element.kind == "f" else types.int64, types.Integer
)
_teach_numba(operator.setitem, lambda _: types.void, types.Integer, types.Any)
