// A markdown-it plugin for task lists, and for numbered lists that skip or count down.

import { tasklist } from "../vendor/mdit-plugin-tasklist/index.js";

/** Markdown counts up from the first number, whatever the others are. That is right only for "1. 1. 1.". */
function keepNumbers({ tokens }) {
  const before = []; // by level, the number that the list's previous item was written with
  for (const token of tokens) {
    if (token.type === "ordered_list_open") before[token.level + 1] = null;
    if (token.type !== "list_item_open" || !token.info) continue;
    const [number, previous] = [Number(token.info), before[token.level]];
    if (previous !== null && (number !== previous || number > 1)) token.attrSet("value", String(number));
    before[token.level] = number;
  }
}

export function lists(markdown) {
  markdown.use(tasklist, { label: false, itemClass: "ub-task", containerClass: "ub-tasks" });
  markdown.core.ruler.after("block", "list_numbers", keepNumbers);
  // With a name for screen readers, and the space after it that the plugin takes away.
  markdown.renderer.rules.checkbox_input = (tokens, index) => {
    const name = markdown.utils.escapeHtml(
      tokens
        .map((token) => token.content)
        .join("")
        .trim(),
    );
    return `<input type="checkbox" disabled${tokens[index].attrGet("checked") ? " checked" : ""} aria-label="${name}"> `;
  };
}
