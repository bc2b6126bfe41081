const js = require("@eslint/js");
const globals = require("globals");

const fromCharts = { element: "readonly", duration: "readonly", latencyChart: "readonly", drawTimeline: "readonly" };

module.exports = [
  js.configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser } },
  { files: ["src/**/report.js"], languageOptions: { globals: fromCharts } },
  { files: ["**/*.cjs", "**/*.mjs"], languageOptions: { globals: { ...globals.node, getComputedStyle: "readonly" } } },
];
