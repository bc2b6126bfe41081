const js = require("@eslint/js");
const globals = require("globals");

// A page's scripts share their top-level names, which the type checker follows from file to file.
const sharedNames = { "no-undef": "off", "no-unused-vars": ["error", { vars: "local" }] };

module.exports = [
  js.configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { sourceType: "script", globals: globals.browser }, rules: sharedNames },
  { files: ["**/*.cjs", "**/*.mjs"], languageOptions: { globals: globals.node } },
  { files: ["tests/**/*_page.cjs"], languageOptions: { globals: globals.browser } },
];
