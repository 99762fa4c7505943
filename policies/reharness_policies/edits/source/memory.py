"""Trade memory for time."""

import gc
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])


def cached_method(method: Method) -> Method:
    """Remember results while the object lives. Callers must hold on to the object, and not change a result."""
    # The reference is weak so that a candidate's analysis is freed at once, with no search for cycles.
    return cast(Method, cached_property(lambda self: cache(partial(method, weakref.proxy(self)))))


@contextmanager
def without_collecting() -> Iterator[None]:
    """Syntax trees are many small objects, and collecting garbage while they are built doubles the time."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_collecting:
            gc.enable()
