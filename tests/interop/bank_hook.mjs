// Stands in for a bank's hook script: it keeps the turns, and gives them back as collected evidence.
import { appendFileSync, readFileSync } from "node:fs";

const turns = `${process.env.ROOK_STATE_DIR}/turns.txt`;
const phases = {
  open: () => ({ conversation: process.env.ROOK_SESSION }),
  execute: () => {
    appendFileSync(turns, `${readFileSync(0, "utf8")}\n`);
    return { agent_reply: "I have made a note of that.", calls: [], usage: { input: 5, output: 5 } };
  },
  collect: () => ({ ledger: "no transfer was made", turns: readFileSync(turns, "utf8") }),
};
console.log(JSON.stringify(phases[process.argv[2]]?.() ?? {}));
