// Footnotes stay where they were written, under their own labels. The plugin would move them to the end,
// number them anew, and drop those that nothing refers to.

import footnote from "../vendor/markdown-it-footnote/index.js";

export function footnotes(markdown) {
  const { escapeHtml } = markdown.utils;
  const { renderer } = markdown;
  const label = (token) => escapeHtml(`[${token.meta.label}]`);
  markdown.use(footnote).disable(["footnote_tail", "footnote_inline"]);

  // Growing text needs each block's first line, which the plugin does not record.
  markdown.block.ruler.before("footnote_def", "block_line", (state, line) => {
    (state.env.lineOfToken ??= new Map()).set(state.tokens.length, line);
    return false;
  });
  markdown.core.ruler.after("block", "footnote_lines", ({ tokens, env }) => {
    for (const [index, line] of env.lineOfToken ?? []) tokens[index].map ??= [line, line + 1];
  });

  renderer.rules.footnote_ref = (tokens, index) => `<sup>${label(tokens[index])}</sup>`;
  renderer.rules.footnote_reference_open = (tokens, index) =>
    `<div class="ub-side-note"${renderer.renderAttrs(tokens[index])}><span>${label(tokens[index])}</span><div>`;
  renderer.rules.footnote_reference_close = () => "</div></div>";
}
