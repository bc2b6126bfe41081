"""Calls the functions of one file for rook. Its arguments are a socket, the file, and the most bytes in a result.

A request is one line of JSON. A message to rook is one line: the request's id, a kind, and JSON.
"""

from __future__ import annotations

import asyncio
import contextvars
import ctypes
import dataclasses
import datetime
import decimal
import enum
import functools
import importlib
import inspect
import json
import os
import socket
import sys
import threading
import traceback
import types
import uuid
from collections.abc import Awaitable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable

MOST_PRINTED = 16_000
printing: contextvars.ContextVar[Callable[[str], None]] = contextvars.ContextVar("printing")


class Copied:
    """A stream that also gives what is written to the call that wrote it."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def write(self, text: str) -> Any:
        written = self.stream.write(text)
        printing.get(lambda _: None)(text)
        return written

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class Context(dict):
    """A map whose keys are attributes too. It notes each read of a key whose value rook does not know."""

    def __init__(self, values: dict[str, Any], unknown: list[str]) -> None:
        super().__init__(values)
        self.unknown = unknown
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        if key in self.unknown:
            self.read.add(key)
        return super().__getitem__(key)

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"the context has no {key!r}; it has {', '.join(self.keys())}")
        return self[key]

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    # With this overridden, a copy and `**context` go through `__getitem__`.
    def __iter__(self) -> Any:
        return iter(self.keys())

    def items(self) -> Any:
        return [(key, self[key]) for key in self]

    def values(self) -> Any:
        return [self[key] for key in self]


def load(path: str) -> types.ModuleType:
    """Imports a file as its own folder and the current one would, and one in a package as part of it."""
    folder, name = os.path.split(path[: -len(".py")])
    packages: list[str] = []
    root = folder
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root).isidentifier():
        root, package = os.path.split(root)
        packages.insert(0, package)
    sys.argv = [path]
    # A process that multiprocessing spawns would run this file again, and rook has removed it by then.
    vars(sys.modules["__main__"]).pop("__file__", None)
    sys.path[:1] = [root, os.getcwd()]
    sys.path.append(folder)
    if packages and name.isidentifier():
        return importlib.import_module(".".join([*packages, name]))
    # Cached bytecode would hide an edit that is made within a second of the last run.
    module = types.ModuleType(name if name not in sys.modules else f"{name}_script")
    module.__file__ = path
    sys.modules[module.__name__] = module
    with open(path, "rb") as source:
        exec(compile(source.read(), path, "exec", dont_inherit=True), module.__dict__)  # noqa: S102
    return module


def as_json(value: Any) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.asdict(value)
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, (decimal.Decimal, uuid.UUID, os.PathLike, datetime.timedelta)):
        return str(value)
    if isinstance(value, enum.Enum):
        return value.value
    raise TypeError(f"it returned a value of the type {type(value).__name__}, which JSON cannot hold")


def explain(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    # The exception comes first, since a long message is cut at its end.
    headline = traceback.format_exception_only(type(error), error)[-1][:500]
    return headline + "".join(traceback.format_exception(type(error), error, frames))[-3500:]


class Worker:
    def __init__(self, address: str, most_bytes: int) -> None:
        self.connection = socket.socket(socket.AF_UNIX)
        self.connection.connect(address)
        self.most_bytes = most_bytes
        self.writing = threading.Lock()
        self.loop = asyncio.new_event_loop()
        # rook bounds the calls in flight. A thread that is stuck must not keep a later call waiting.
        self.threads = ThreadPoolExecutor(max_workers=100_000)
        self.functions: dict[str, tuple[Callable[..., Any], int]] = {}
        self.running: dict[int, int | Future[None]] = {}

    def send(self, number: int, kind: str, body: Any) -> None:
        text = json.dumps(body, default=as_json, allow_nan=False, ensure_ascii=False).encode(errors="replace")
        if len(text) > self.most_bytes and kind == "returned":
            raise ValueError("its result is past the limit; `limits.reply_bytes` in settings.json raises it")
        with self.writing:
            self.connection.sendall(b"%d %s %s\n" % (number, kind.encode(), text))

    def fail(self, number: int, error: BaseException) -> None:
        self.send(number, "raised", explain(error))

    def keep_prints(self, number: int) -> None:
        room = MOST_PRINTED

        # A piece is kept whole or not at all, since half of a secret could not be masked.
        def keep(text: str) -> None:
            nonlocal room
            if room >= 0:
                room -= len(text)
                self.send(number, "printed", text if room >= 0 else "[the rest is left out]\n")

        printing.set(keep)

    def serve(self, path: str) -> None:
        sys.stdout, sys.stderr = Copied(sys.stdout), Copied(sys.stderr)
        asyncio.set_event_loop(self.loop)
        try:
            self.module = load(path)
        except BaseException as error:  # noqa: BLE001
            return self.fail(0, error)
        self.send(0, "returned", {})
        threading.Thread(target=self.listen, daemon=True).start()
        self.loop.run_forever()

    def listen(self) -> None:
        for line in self.connection.makefile("rb"):
            request = json.loads(line)
            try:
                self.dispatch(request["id"], request)
            except BaseException as error:  # noqa: BLE001
                self.fail(request["id"], error)
        os._exit(0)

    def dispatch(self, number: int, request: dict[str, Any]) -> None:
        if "cancel" in request:
            self.cancel(request["cancel"])
            # An answer from the loop shows that the process can still work.
            self.loop.call_soon_threadsafe(self.send, number, "returned", {})
            return
        function, count = self.find(request["function"])
        is_async = inspect.iscoroutinefunction(function)
        if "context" not in request:
            return self.send(number, "returned", {"value": is_async})
        context = Context(request["context"], request["unknown"])
        call = functools.partial(function, *[request["text"], context][:count])
        if is_async:
            self.wait_for(number, call(), context)
        else:
            self.threads.submit(self.run, number, call, context)

    def find(self, name: str) -> tuple[Callable[..., Any], int]:
        """Gives the function, and how many of the two arguments it takes."""
        if name not in self.functions:
            function: Any = functools.reduce(getattr, name.split("."), self.module)
            # A second parameter with a default has another use, unless it is named for this one.
            others = list(inspect.signature(function).parameters.values())[1:2]
            takes_context = any(
                own.kind not in (own.KEYWORD_ONLY, own.VAR_KEYWORD)
                and (own.default is own.empty or own.name in ("context", "ctx"))
                for own in others
            )
            self.functions[name] = (function, 2 if takes_context else 1)
        return self.functions[name]

    def run(self, number: int, call: Callable[[], Any], context: Context) -> None:
        try:
            self.keep_prints(number)
            self.running[number] = threading.get_ident()
            try:
                value = call()
            finally:
                self.running.pop(number, None)
            if inspect.isawaitable(value):
                self.send(number, "pending", None)
                self.wait_for(number, value, context)
            else:
                self.send(number, "returned", {"value": value, "read": list(context.read)})
        except BaseException as error:  # noqa: BLE001
            self.fail(number, error)

    def wait_for(self, number: int, awaitable: Awaitable[Any], context: Context) -> None:
        async def finish() -> None:
            self.keep_prints(number)
            try:
                self.send(number, "returned", {"value": await awaitable, "read": list(context.read)})
            except BaseException as error:  # noqa: BLE001
                self.fail(number, error)

        future = asyncio.run_coroutine_threadsafe(finish(), self.loop)
        self.running[number] = future
        future.add_done_callback(lambda _: self.running.pop(number, None))

    def cancel(self, number: int) -> None:
        running = self.running.get(number)
        if isinstance(running, int):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(running), ctypes.py_object(SystemExit))
        elif running is not None:
            running.cancel()


if __name__ == "__main__":
    Worker(sys.argv[1], int(sys.argv[3])).serve(sys.argv[2])
