"""Lets rook call code that was written for promptfoo. Each public function takes such code, and gives one for rook."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import inspect
import json
import math
import os
import re
import sys
import textwrap
import threading
from collections.abc import Mapping
from typing import Any, Callable, Union

# Inline code, or what loads a file's function. Its argument is the name to take where the config gave none.
Code = Union[str, Callable[[str], Any]]
Adapted = Callable[[str, Mapping[str, Any]], Any]

_importing = threading.Lock()
_modules: dict[str, Any] = {}


def files_in(here: str, way_back: str) -> Callable[..., Code]:
    def file(path: str, name: str | None = None) -> Code:
        whole = os.path.normpath(os.path.join(os.path.dirname(here), way_back, path))
        return lambda usual: functools.reduce(getattr, (name or usual).split("."), _module(whole))

    return file


def _module(path: str) -> Any:
    with _importing:
        if path not in _modules:
            sys.path.insert(0, os.path.dirname(path))
            name = os.path.splitext(os.path.basename(path))[0]
            spec: Any = importlib.util.spec_from_file_location(name, path)
            module = importlib.util.module_from_spec(spec)
            sys.modules.setdefault(name, module)
            spec.loader.exec_module(module)
            _modules[path] = module
        return _modules[path]


@functools.cache
def _inline(code: str) -> Any:
    """One line is an expression. Several lines have their own `return`."""
    body = code if "\n" in code else f"return {code}"
    names: dict[str, Any] = {"json": json}
    source = f"def main(output, context):\n{textwrap.indent(body, '    ')}"
    exec(compile(source, "<assertion>", "exec"), names)  # noqa: S102
    return names["main"]


def _function(code: Code, usual: str) -> Any:
    return _inline(code) if isinstance(code, str) else code(usual)


def _then(value: Any, after: Callable[[Any], Any]) -> Any:
    """Calls `after` at once with a plain value, so that plain code stays on its thread."""

    async def finish() -> Any:
        result = after(await value)
        return await result if inspect.isawaitable(result) else result

    return finish() if inspect.isawaitable(value) else after(value)


class _Known(dict):
    """What rook cannot give fails when it is read, so that nothing passes on its absence."""

    def get(self, key: str, default: Any = None) -> Any:
        return self[key]

    def __missing__(self, key: str) -> Any:
        raise KeyError(f"rook does not have {key}")


def _context(context: Mapping[str, Any], config: Any = None) -> dict[str, Any]:
    prompt = context["message"] if "message" in context else context["transcript"][-2]["content"]
    # Read in this way, a response of which rook has only a part does not count as read.
    whole = dict.get(context, "response")  # type: ignore[call-overload]
    metadata = {"metadata": whole["metadata"]} if isinstance(whole, dict) and whole.get("metadata") else {}
    response = _Known(output=context["value"], error=None, **metadata)
    own = {"vars": context["vars"], "prompt": prompt, "config": config or {}, "test": _Known(vars=context["vars"])}
    return _Known(own, providerResponse=response, **metadata)


def _transformed(code: Code, output: Any, theirs: dict[str, Any]) -> Any:
    """A transform's `prompt` is a dict in promptfoo, with a label that rook does not keep."""
    return _function(code, "get_transform")(output, _Known({key: theirs[key] for key in theirs if key != "prompt"}))


def _some(value: Any) -> Any:
    if value is None:
        raise ValueError("the transform returned nothing")
    return value


def assertion(
    code: Code,
    threshold: float | None = None,
    least_score: float | None = None,
    config: Any = None,
    transform: Code | None = None,
) -> Adapted:
    """`least_score` is the threshold of a test that has only this assertion."""

    def decide(result: Any) -> dict[str, Any]:
        if isinstance(result, str):
            result = json.loads(result.lower() if result.lower() in ("true", "false") else result)
        elif dataclasses.is_dataclass(result) and not isinstance(result, type):
            result = dataclasses.asdict(result)
        elif hasattr(result, "item"):
            result = result.item()
        if isinstance(result, dict) and not {"score", "reason"} <= result.keys():
            raise TypeError(f"the assertion returned {result!r}, and promptfoo needs 'score' and 'reason' too")
        if isinstance(result, bool):
            result = {"pass": result}
        elif isinstance(result, (int, float)) and math.isfinite(result):
            result = {"pass": threshold is not None or result > 0, "score": result}
        holds = result.get("pass", result.get("pass_")) if isinstance(result, dict) else None
        if not isinstance(holds, bool):
            raise TypeError(f"the assertion returned {result!r}, and not a boolean, a number or a dict with 'pass'")
        score = float(holds) if result.get("score") is None else result["score"]
        holds = holds and (threshold is None or score >= threshold)
        return {
            "pass": holds if least_score is None else score >= least_score,
            "score": score,
            "reason": result.get("reason"),
        }

    def check(_: str, context: Mapping[str, Any]) -> Any:
        theirs = _context(context, config)
        output = context["value"]
        if transform:
            output = _then(_transformed(transform, output, theirs), _some)
        return _then(output, lambda own: _then(_function(code, "get_assert")(own, theirs), decide))

    return check


def transform(code: Code) -> Adapted:
    return lambda _, context: _transformed(code, context["value"], _context(context))


def prompt(code: Code) -> Adapted:
    """promptfoo renders what a prompt function returns. Plain names are filled in here."""

    def compose(_: str, context: Mapping[str, Any]) -> Any:
        def filled(value: Any) -> Any:
            if isinstance(value, list):
                return [filled(item) for item in value]
            if isinstance(value, dict):
                return {key: filled(item) for key, item in value.items()}
            if not isinstance(value, str):
                return value
            return re.sub(r"\{\{\s*(.*?)\s*\}\}|\{%", lambda tag: str(context["vars"][tag[1]]), value)

        def finish(made: Any) -> Any:
            if isinstance(made, dict) and made.get("config"):
                raise ValueError("rook does not have a prompt's own config")
            message = made.get("prompt", made) if isinstance(made, dict) else made
            is_a_chat = isinstance(message, str) and re.match(r'\s*\[\s*\{\s*"', message)
            return filled(json.loads(message) if is_a_chat else message)

        return _then(_function(code, "main")({"vars": context["vars"], "provider": {}, "config": {}}), finish)

    return compose


def provider(code: Code) -> Adapted:
    def answer(response: dict[str, Any]) -> dict[str, Any]:
        tokens = response.get("tokenUsage") or {}
        names = {"input_tokens": "prompt", "output_tokens": "completion", "total_tokens": "total"}
        usage = {own: tokens.get(theirs) for own, theirs in names.items()}
        return {
            "reply": response.get("output"),
            "error": response.get("error"),
            "usage": usage,
            "metadata": response.get("metadata"),
        }

    def call(message: str, context: Mapping[str, Any]) -> Any:
        options = {"id": context["options"]["id"], "config": context["options"]["config"]}
        theirs = {
            "vars": context["vars"],
            "prompt": {"raw": message, "label": message},
            "test": _Known(vars=context["vars"]),
        }
        return _then(_function(code, "call_api")(message, options, theirs), answer)

    return call
