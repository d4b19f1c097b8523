// Markdown from a model is untrusted: it yields no HTML of its own, and nothing that makes a request.
// Where standard Markdown would drop some of the text, these rules show it.

import cjkFriendly from "../vendor/markdown-it-cjk-friendly/index.js";
import MarkdownIt from "../vendor/markdown-it/markdown-it.esm.min.js";
import { directions } from "./directions.js";
import { footnotes } from "./footnotes.js";
import { links } from "./links.js";
import { lists } from "./lists.js";
import { math } from "./math.js";
import { tables } from "./tables.js";

const markdown = new MarkdownIt({ html: false, linkify: true, breaks: true });
for (const plugin of [cjkFriendly, tables, math, links, footnotes, lists, directions]) markdown.use(plugin);
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

rules.fence = rules.code_block = (tokens, index) => {
  const { info, content } = tokens[index];
  // HTML drops the first line break in a <pre>: this one, and not the code's own.
  return `<pre data-info="${escapeHtml(info.trim())}">\n${escapeHtml(content.replace(/\n$/, ""))}</pre>`;
};

// Models write <br> in table cells, where Markdown has no line break.
markdown.inline.ruler.push("br", (state, silent) => {
  const tag = state.src[state.pos] === "<" && /^<br ?\/?>/i.exec(state.src.slice(state.pos, state.pos + 6));
  if (!tag) return false;
  if (!silent) state.push("hardbreak", "br", 0);
  state.pos += tag[0].length;
  return true;
});

// The parser skips whatever is nested beyond its limit, so just short of that, each line stays as it is.
markdown.block.ruler.before("math", "too_deep", (state, line) => {
  if (state.level < markdown.options.maxNesting - 4) return false;
  state.line = line + 1;
  state.push("code_block", "code", 0).content = state.getLines(line, line + 1, state.blkIndent, false);
  return true;
});

/** The top-level blocks of a text, each as its tokens. */
export function blocksOf(text) {
  const blocks = [];
  for (const token of markdown.parse(text, {})) {
    if (token.level === 0 && token.nesting >= 0) blocks.push([]);
    blocks.at(-1).push(token);
  }
  return blocks;
}

export const htmlOf = (tokens) => markdown.renderer.render(tokens, markdown.options, {});
