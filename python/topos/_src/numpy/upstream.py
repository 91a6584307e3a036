"""What the dialect has no op for, recorded as calls of functions of upstream ops."""

from topos._src.core.host import is_float
from topos._src.core.tracer import Tracer
from topos._src.core.tracing import call_site, current, lift, nodes_of


def _type(value: Tracer) -> str:
    """For booleans, float32, float64 and signed integers."""
    bits = 1 if value.dtype == bool else 8 * value.dtype.itemsize
    extents = "".join(f"{extent}x" for extent in value.shape)
    return f"tensor<{extents}{'f' if is_float(value.dtype) else 'i'}{bits}>"


def _call(name: str, body: str, a: Tracer, b: Tracer) -> Tracer:
    """`body` takes `%a` and `%b`, and returns a value of the type of `%a`."""
    if not a.size:
        return a
    trace = current()
    source = f"func.func @{name}(%a: {_type(a)}, %b: {_type(b)}) -> {_type(a)} {{ {body} }}"
    arguments = nodes_of([lift(a), lift(b)])
    callee = trace.graph.include(source.encode(), name, arguments)
    (node,) = trace.graph.call(callee, arguments, False, call_site())
    trace.work += a.size
    return trace.wrap(node, a.weak and b.weak, varied=a.varied or b.varied)


def fmod(a: Tracer, b: Tracer) -> Tracer:
    """C's `fmod`, which is exact, of two floats of one type and shape."""
    return _call("fmod", f"%c = arith.remf %a, %b : {_type(a)} return %c : {_type(a)}", a, b)


def integer_power(a: Tracer, b: Tracer) -> Tracer:
    """For signed integers of one type and shape. It wraps around."""
    return _call("power", f"%c = math.ipowi %a, %b : {_type(a)} return %c : {_type(a)}", a, b)


def checked(value: Tracer, condition: Tracer, message: str) -> Tracer:
    """`value`, or a failure of the call with `message` if the boolean `condition` is false."""
    body = f"""
        %holds = tensor.extract %b[] : tensor<i1>
        cf.assert %holds, "{message}"
        return %a : {_type(value)}"""
    return _call("checked", body, value, condition)
