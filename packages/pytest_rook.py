"""A pytest plug-in: each scenario of a `*.rook.yaml` suite is a test, and the selected ones run together in rook."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
import sysconfig
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

# pytest chooses what runs, and needs one run that ends with a verdict for each test.
REFUSED_FLAGS = [
    *("--only", "--tag", "--class", "--category", "--shard", "--failed", "--resume"),
    *("--watch", "--dry-run", "--json", "--verdicts"),
]
# These describe one run, so a second would overwrite what the first wrote, or be compared with the wrong one.
FLAGS_OF_ONE_RUN = ("--junit", "--html", "--markdown", "--csv", "--out", "--name", "--baseline")
PASS = "Pass"
FAIL = "Fail"
UNDECIDED = "Unable to Verify"
# How many scenarios each suite has.
COUNTS = pytest.StashKey[dict[str, int]]()


@dataclass
class Result:
    status: str
    why: str = ""

    def badness(self) -> tuple[bool, bool]:
        return self.status == FAIL, self.status != PASS


class RookError(Exception):
    """What rook said, which is shown with no traceback."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("rook").addoption(
        "--rook-args",
        action="append",
        default=[],
        metavar="FLAGS",
        help="flags for `rook run`, as in --rook-args='--replay --concurrency 32'",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rook: a scenario of a rook suite")
    for flag in flags_of(config):
        if flag.split("=")[0] in REFUSED_FLAGS:
            raise pytest.UsageError(f"--rook-args cannot hold {flag}; choose tests with -k, or use `rook run` itself")


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> Suite | None:
    if not file_path.name.endswith((".rook.yaml", ".rook.yml")):
        return None
    return Suite.from_parent(parent, path=file_path)


def flags_of(config: pytest.Config) -> list[str]:
    try:
        return [word for words in config.getoption("rook_args") for word in shlex.split(words)]
    except ValueError as error:
        raise pytest.UsageError(f"--rook-args cannot be split into words: {error}") from error


def rook(config: pytest.Config, *arguments: str) -> tuple[int, dict[str, Any]]:
    """Its exit status and its JSON. The program that came with this plug-in wins over any other."""
    # So a Python agent also gets pytest's interpreter, whether or not its environment is activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    program = shutil.which("rook", path=path)
    if program is None:
        raise RookError("the rook program is not installed beside this plug-in, or on PATH")
    ended = subprocess.run(
        [program, "--json", *arguments],
        cwd=config.invocation_params.dir,
        env={**os.environ, "PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    try:
        return ended.returncode, json.loads(ended.stdout)
    except ValueError:
        raise RookError(f"rook ended with status {ended.returncode}: {ended.stderr[-2000:]}") from None


def refusal(document: dict[str, Any]) -> str:
    return "\n".join(document[key] for key in ("error", "remedy") if document.get(key))


class Suite(pytest.File):
    def collect(self) -> list[Scenario]:
        try:
            status, listed = rook(self.config, "scenarios", "list", str(self.path), *self.naming_flags())
        except RookError as error:
            raise self.CollectError(str(error)) from None
        if status != 0:
            raise self.CollectError(refusal(listed))
        if not listed["scenarios"]:
            raise self.CollectError("the suite has no scenarios")
        kept = [own for own in listed["scenarios"] if not own["excluded"]]
        self.config.stash.setdefault(COUNTS, {})[str(self.path)] = len(kept)
        return [Scenario.from_parent(self, name=own["scenario_id"]) for own in kept]

    def naming_flags(self) -> list[str]:
        """Those that say where the workspace and its agent are, which listing needs too."""
        flags = flags_of(self.config)
        names = ["-C", "--agent", "--env-file"]
        # Listing takes one profile, and then leaves out the scenarios that are only for others.
        if sum(flag.split("=")[0] == "--profile" for flag in flags) == 1 and not any("," in flag for flag in flags):
            names.append("--profile")
        return [flag for n, flag in enumerate(flags) if flag.split("=")[0] in names or (n and flags[n - 1] in names)]


class Scenario(pytest.Item):
    def __init__(self, **keys: Any) -> None:
        super().__init__(**keys)
        self.add_marker("rook")
        self.result: Result | None = None

    def setup(self) -> None:
        """A failure here is an error to pytest, which is what any result but Pass and Fail must be."""
        if self.config.getoption("setuponly") or self.config.getoption("setupplan"):
            return
        if self.result is None:
            # Under xdist every worker holds all the tests, and must send only those that it is given.
            items = [self] if is_a_worker(self.config) else self.session.items
            run_together(self.config, [item for item in items if isinstance(item, Scenario) and item.result is None])
        assert self.result is not None
        if self.result.status not in (PASS, FAIL):
            pytest.fail(f"{self.result.status}: {self.result.why}", pytrace=False)

    def runtest(self) -> None:
        assert self.result is not None
        if self.result.status != PASS:
            pytest.fail(self.result.why, pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, f"{self.path.name}::{self.name}"


def is_a_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def run_together(config: pytest.Config, tests: list[Scenario]) -> None:
    """One run holds them all, unless their suites have different profiles or share an id."""
    paths = list(dict.fromkeys(test.path for test in tests))
    # Whatever goes wrong, no test is sent a second time.
    for test in tests:
        test.result = Result(UNDECIDED, "rook gave no verdict for it")
    try:
        are_alike = len(paths) == 1 or (
            len({test.name for test in tests}) == len(tests)
            and rook(config, *run_arguments(config, tests), "--dry-run")[0] != 1
        )
        unfit = [flag for flag in flags_of(config) if flag.split("=")[0] in FLAGS_OF_ONE_RUN]
        if unfit and (is_a_worker(config) or not are_alike):
            raise RookError(f"{unfit[0]} is for one run, and these tests need several; run one suite, without -n")
        for group in [tests] if are_alike else [[test for test in tests if test.path == path] for path in paths]:
            note_results(group, *rook(config, *run_arguments(config, group), "--verdicts"))
    except (RookError, OSError) as error:
        for test in tests:
            if test.result is not None and test.result.status == UNDECIDED:
                test.result.why = str(error)


def run_arguments(config: pytest.Config, tests: list[Scenario]) -> list[str]:
    paths = dict.fromkeys(str(test.path) for test in tests)
    # A table can have more ids than a command line holds, so they are named only if some are left out.
    collected = sum(config.stash[COUNTS][path] for path in paths)
    ids = dict.fromkeys(test.name for test in tests)
    only = [f"--only={name}" for name in ids] if len(tests) < collected else []
    return ["run", *paths, *only, *flags_of(config)]


def note_results(tests: list[Scenario], status: int, document: dict[str, Any]) -> None:
    """A suite with several profiles has a run for each, and a test has its worst result."""
    runs = document.get("runs", [document])
    results: dict[str, list[Result]] = {}
    for run in runs:
        through = f" (profile {run['profile_id']})" if len(runs) > 1 else ""
        for own in run.get("unrunnable", []):
            results.setdefault(own["scenario_id"], []).append(Result("Unrunnable", own["why"] + through))
        for own in run.get("verdicts", []):
            why = own.get("summary") or run.get("reason", "")
            evidence = shlex.join(["rook", "show", run["dir"], own["scenario_id"]])
            result = Result(own["status"] or UNDECIDED, f"{why}{through}\nSee the evidence: {evidence}")
            results.setdefault(own["scenario_id"], []).append(result)
    missing = Result(UNDECIDED, refusal(document) or "rook gave no verdict for it")
    worst = [max(results.get(test.name, [missing]), key=Result.badness) for test in tests]
    # A gate can fail with every scenario passed, as on cost, and pytest must not then be green.
    if status != 0 and all(result.status == PASS for result in worst):
        unmet = [why for run in runs for why in run.get("gate", {}).get("unmet", [])]
        worst = [Result(f"rook exited {status}", "; ".join(unmet) or refusal(document))] * len(tests)
    for test, result in zip(tests, worst):
        test.result = result
