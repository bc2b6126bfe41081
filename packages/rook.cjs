#!/usr/bin/env node
// Starts the program from this system's package, which npm installs as an optional dependency.
const { spawn } = require("node:child_process");
const { signals } = require("node:os").constants;
const { isatty } = require("node:tty");

const name = `rook-agent-tests-${process.platform}-${process.arch}`;

/** @returns {string} */
function program() {
  try {
    return require.resolve(`${name}/bin/rook`);
  } catch {
    console.error(`error: the package ${name} is not installed, and it holds the rook program for this system`);
    console.error("help: rook runs on Linux and macOS. There, install again without --omit=optional.");
    return process.exit(1);
  }
}

const rook = spawn(program(), process.argv.slice(2), { stdio: "inherit" });
// A terminal sends Ctrl-C to rook as well, and a second one would cut its report short.
const hasATerminal = [0, 2].some((descriptor) => isatty(descriptor));
process.on("SIGINT", () => hasATerminal || rook.kill("SIGINT"));
process.on("SIGTERM", () => rook.kill("SIGTERM"));
process.on("SIGHUP", () => rook.kill("SIGHUP"));
rook.on("error", (error) => {
  console.error(`error: cannot start rook: ${error.message}`);
  process.exit(1);
});
rook.on("exit", (status, signal) => process.exit(status ?? 128 + (signal ? signals[signal] : 0)));
