// Markdown from a model is untrusted: it yields no HTML of its own, and nothing that makes a request.

import cjkFriendly from "../vendor/markdown-it-cjk-friendly/index.js";
import MarkdownIt from "../vendor/markdown-it/markdown-it.esm.min.js";
import { math } from "./math.js";

const markdown = new MarkdownIt({ html: false, linkify: true, breaks: true }).use(cjkFriendly).use(math);
const { escapeHtml } = markdown.utils;
const { rules } = markdown.renderer;

markdown.linkify.set({ fuzzyLink: false });
markdown.validateLink = (url) => /^(https?:\/\/|mailto:)/i.test(url);

const openLink = (url) => `<a href="${escapeHtml(url)}" target="_blank" rel="noopener noreferrer nofollow">`;

rules.link_open = (tokens, index) => openLink(tokens[index].attrGet("href") ?? "");
rules.image = (tokens, index) => {
  const url = tokens[index].attrGet("src");
  return `${openLink(url)}${escapeHtml(tokens[index].content || url)}</a>`;
};
rules.fence = rules.code_block = (tokens, index) => {
  const { info, content } = tokens[index];
  const language = escapeHtml(info.trim().split(/\s/, 1)[0]);
  return `<pre data-language="${language}">${escapeHtml(content.replace(/\n$/, ""))}</pre>`;
};
rules.table_open = () => '<div class="ub-table" tabindex="0"><table>';
rules.table_close = () => "</table></div>";
// A class, because the Content-Security-Policy forbids a style attribute.
rules.th_open = rules.td_open = (tokens, index) => {
  const side = tokens[index].attrGet("style")?.split(":")[1];
  return `<${tokens[index].tag}${side ? ` class="ub-${side}"` : ""}>`;
};

// Models write <br> in table cells, where Markdown has no line break.
markdown.inline.ruler.push("br", (state, silent) => {
  const tag = state.src[state.pos] === "<" && /^<br ?\/?>/i.exec(state.src.slice(state.pos, state.pos + 6));
  if (!tag) return false;
  if (!silent) state.push("hardbreak", "br", 0);
  state.pos += tag[0].length;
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
