// A markdown-it plugin for links: to the web, to mail, or to a path of this site. An image becomes a link too.

import { isSafeLink } from "../dom.js";

/** Hide the definitions, such as `[1]: https://…`, that a link uses. Others are a list of sources, so show them. */
function showUnusedDefinitions(state) {
  if (!state.env.references) return;
  const hidden = new Set(
    state.tokens.flatMap((token) => token.children ?? []).map((child) => child.meta?.label),
  );
  const lines = state.src.split("\n");
  state.tokens = state.tokens.flatMap((token) => {
    if (token.type !== "reference_definition") return token;
    if (hidden.delete(token.meta.label)) return []; // of two with one label, links use the first
    const source = lines.slice(...token.map).join("\n");
    const { map, level } = token;
    const made = (type, nesting) =>
      Object.assign(new state.Token(type, "p", nesting), { map, level, block: true });
    const text = Object.assign(made("inline", 0), { level: level + 1, children: [] });
    text.content = source.slice(source.indexOf("["));
    state.md.inline.parse(text.content, state.md, {}, text.children);
    return [made("paragraph_open", 1), text, made("paragraph_close", -1)];
  });
}

export function links(markdown) {
  const { escapeHtml } = markdown.utils;
  const { rules } = markdown.renderer;
  const open = (url, title) =>
    `<a href="${escapeHtml(url)}"${title ? ` title="${escapeHtml(title)}"` : ""} target="_blank" rel="noopener noreferrer nofollow">`;

  markdown.linkify.set({ fuzzyLink: false });
  markdown.validateLink = isSafeLink;
  markdown.disable("strip_references").core.ruler.after("inline", "definitions", showUnusedDefinitions);

  rules.link_open = (tokens, index) => {
    const url = tokens[index].attrGet("href") ?? "";
    const unnamed = tokens[index + 1].type === "link_close";
    return open(url, tokens[index].attrGet("title")) + (unnamed ? escapeHtml(url) : "");
  };
  rules.image = (tokens, index) => {
    const url = tokens[index].attrGet("src");
    return `${open(url, tokens[index].attrGet("title"))}${escapeHtml(tokens[index].content || url)}</a>`;
  };
}
