import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target"] },
  js.configs.recommended,
  { languageOptions: { globals: globals.browser }, rules: { eqeqeq: "error", "prefer-const": "error" } },
  // A test runs in Node, and passes some of its functions to the page.
  { files: ["tests/**"], languageOptions: { globals: globals.node } },
];
