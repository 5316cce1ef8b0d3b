"""What a script's source says about a loop, which decides whether a recovery may skip passes of it."""

import ast
import functools
import inspect
import linecache
import opcode
from types import FrameType

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


@functools.lru_cache(maxsize=64)
def _for_statements(source: str) -> dict[int, ast.For]:
    """The statements by the lines of their heads, without the lines on which a comprehension may iterate."""
    nodes = list(ast.walk(ast.parse(source)))
    loops = [node for node in nodes if isinstance(node, ast.For)]
    heads = {line: loop for loop in loops for line in range(loop.lineno, (loop.iter.end_lineno or 0) + 1)}
    inline = [node for node in nodes if isinstance(node, _COMPREHENSIONS)]
    shared = {line for node in inline for line in range(node.lineno, (node.end_lineno or 0) + 1)}
    return {line: loop for line, loop in heads.items() if line not in shared}


def _operation(frame: FrameType) -> str:
    return opcode.opname[frame.f_code.co_code[frame.f_lasti]]


def for_statement(frame: FrameType) -> ast.For | None:
    """The `for` statement that is asking for an iterator right now, if that is what the frame does.

    Any other consumer, such as `enumerate`, a comprehension or a generator's caller, has state that no variable holds.
    """
    if _operation(frame) != "GET_ITER" or frame.f_code.co_flags & _SUSPENDS:
        return None
    try:
        return _for_statements("".join(linecache.getlines(frame.f_code.co_filename, frame.f_globals))).get(frame.f_lineno)
    except SyntaxError:
        return None


def is_plain_break(frame: FrameType, loop: ast.For) -> bool:
    """Whether the frame is leaving the loop by `break`, and goes on where it would after the loop's last pass."""
    statements = [node for node in ast.walk(loop) if isinstance(node, ast.Break | ast.Return | ast.Raise)]
    on_line = [node for node in statements if node.lineno == frame.f_lineno]
    is_break = bool(on_line) and all(isinstance(node, ast.Break) for node in on_line)
    return is_break and not loop.orelse and _operation(frame).startswith("POP_")
