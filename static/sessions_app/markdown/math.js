// A markdown-it plugin for TeX between $…$, $$…$$, \(…\) and \[…\], or in a bare \begin{align}…\end{align}.

import { BEGIN, formulaAt, isCitation } from "./formulas.js";

const CLOSERS = { $$: "$$", "\\[": "\\]" };
const MOST_LINES = 200;

function inline(state, silent) {
  const formula = "$\\".includes(state.src[state.pos]) && formulaAt(state.src, state.pos);
  if (!formula || formula.end > state.posMax) return false;
  if (!silent) Object.assign(state.push("math", "", 0), { content: formula.tex, meta: formula });
  state.pos = formula.end;
  return true;
}

/** A formula on lines of its own, which may be blank or look like a list's. */
function block(state, start, end, silent) {
  const textOf = (line) =>
    state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]).trimEnd();
  const opening = (BEGIN.lastIndex = state.bMarks[start] + state.tShift[start]);
  const [, environment] = BEGIN.exec(state.src) ?? [];
  const closer = environment ? `\\end{${environment}}` : CLOSERS[state.src.slice(opening, opening + 2)];
  if (!closer || state.sCount[start] - state.blkIndent >= 4) return false;
  const lines = [];
  for (let line = start; line < Math.min(end, start + MOST_LINES); line++) {
    lines.push(textOf(line));
    const at = lines.at(-1).indexOf(closer, line === start ? 2 : 0);
    if (at < 0) continue;
    if (at < lines.at(-1).length - closer.length) return false;
    const content = environment ? lines.join("\n") : lines.join("\n").slice(2, -2);
    if (!content.trim() || (closer === "\\]" && isCitation(content))) return false;
    if (!silent) {
      state.line = line + 1;
      Object.assign(state.push("math", "", 0), {
        content,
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
