// A markdown-it plugin that finds TeX between $…$, $$…$$, \(…\) and \[…\].

// A single dollar opens before a non-space, and closes after one and before no digit or letter:
// so "$5 and $10" is money. The bounds keep a text full of unclosed openers linear.
const INLINE = [
  [/\$\$((?:[^$\\]|\\[^]){1,4000})\$\$/y, true],
  [/(?<![A-Za-z0-9])\$(?![\s$])((?:[^$\\`\n]|\\.){1,1000})(?<!\s)\$(?![A-Za-z0-9])/y, false],
  [/\\\(((?:[^\\`]|\\[^()]){1,1000})\\\)/y, false],
  [/\\\[((?:[^\\`]|\\[^[\]]){1,4000})\\\]/y, true],
];
const CLOSERS = { $$: "$$", "\\[": "\\]" };
const MOST_LINES = 200;

function inline(state, silent) {
  if (!"$\\".includes(state.src[state.pos])) return false;
  for (const [pattern, display] of INLINE) {
    pattern.lastIndex = state.pos;
    const match = pattern.exec(state.src);
    if (!match || pattern.lastIndex > state.posMax) continue;
    if (!silent) Object.assign(state.push("math", "", 0), { content: match[1], meta: { display } });
    state.pos = pattern.lastIndex;
    return true;
  }
  return false;
}

function block(state, start, end, silent) {
  const textOf = (line) =>
    state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]).trimEnd();
  const opening = state.bMarks[start] + state.tShift[start];
  const closer = CLOSERS[state.src.slice(opening, opening + 2)];
  if (!closer || state.sCount[start] - state.blkIndent >= 4) return false;
  const lines = [];
  for (let line = start; line < Math.min(end, start + MOST_LINES); line++) {
    const text = textOf(line).slice(line === start ? 2 : 0);
    const at = text.indexOf(closer);
    lines.push(at < 0 ? text : text.slice(0, at));
    if (at < 0) continue;
    if (at < text.length - closer.length) return false;
    if (!silent) {
      state.line = line + 1;
      Object.assign(state.push("math", "", 0), {
        content: lines.join("\n"),
        map: [start, state.line],
        meta: { display: true },
      });
    }
    return true;
  }
  return false;
}

export function math(markdown) {
  markdown.inline.ruler.before("escape", "math", inline);
  markdown.block.ruler.before("table", "math", block, {
    alt: ["paragraph", "reference", "blockquote", "list"],
  });
  markdown.renderer.rules.math = (tokens, index) => {
    const { content, meta } = tokens[index];
    return `<span class="ub-math${meta.display ? " ub-display" : ""}">${markdown.utils.escapeHtml(content.trim())}</span>`;
  };
}
