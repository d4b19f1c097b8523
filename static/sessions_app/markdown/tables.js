// A markdown-it plugin for tables. The parser's own rule cuts a row at every bar, also in $P(A|B)$ or
// `a || b`, and drops the cells that then exceed the header's. This one keeps them.

import { formulaAt } from "./formulas.js";

const RULER_CELL = /^(:?)-+(:?)$/;
const CODE = /(`{1,8})[^`]{1,1000}\1/y;
const WORDY = 30; // characters

/** A row's cells. While it has more than `columns`, bars in code and math are text, and then the last bars. */
function cellsOf(row, columns) {
  const bars = [];
  let spanEnd = 0;
  for (const { 0: mark, index } of row.matchAll(/\\[^]|`+|[$|]/g)) {
    if (mark === "|") bars.push({ at: index, inSpan: index < spanEnd });
    else if (index >= spanEnd) {
      CODE.lastIndex = index;
      spanEnd = CODE.test(row) ? CODE.lastIndex : (formulaAt(row, index)?.end ?? 0);
    }
  }
  const start = bars[0]?.at === 0 ? bars.shift().at : -1;
  const end = bars.at(-1)?.at === row.length - 1 ? bars.pop().at : row.length;
  const cuts = bars.length < columns ? bars : bars.filter((bar) => !bar.inSpan);
  const edges = [start, ...cuts.slice(0, columns - 1).map((bar) => bar.at), end];
  return edges.slice(1).map((edge, index) =>
    row
      .slice(edges[index] + 1, edge)
      .trim()
      .replaceAll("\\|", "|"),
  );
}

/** Each column's alignment, if this is the line under a header. */
function sidesOf(line) {
  if (!/^[-:|][-:|\s]+$/.test(line) || /^-\s/.test(line)) return null;
  const cells = cellsOf(line, Infinity).map((cell) => RULER_CELL.exec(cell));
  return cells.every(Boolean)
    ? cells.map(([, left, right]) => (right ? (left ? "center" : "right") : ""))
    : null;
}

function pushRow(state, line, tag, cells, sides) {
  state.push("tr_open", "tr", 1).map = [line, line + 1];
  const missing = sides.length - cells.length;
  (missing ? [...cells, ""] : cells).forEach((content, column) => {
    const cell = state.push(`${tag}_open`, tag, 1);
    // Classes, because the Content-Security-Policy forbids a style attribute.
    if (sides[column]) cell.attrJoin("class", `ub-${sides[column]}`);
    if (content.length > WORDY) cell.attrJoin("class", "ub-wordy");
    if (column === cells.length) cell.attrSet("colspan", String(missing));
    Object.assign(state.push("inline", "", 0), { content, children: [] });
    state.push(`${tag}_close`, tag, -1);
  });
  state.push("tr_close", "tr", -1);
}

function table(state, start, end, silent) {
  const textOf = (line) =>
    state.src.slice(state.bMarks[line] + state.tShift[line], state.eMarks[line]).trim();
  const inside = (line) =>
    line < end && state.sCount[line] >= state.blkIndent && state.sCount[line] < state.blkIndent + 4;
  const sides = inside(start + 1) && state.sCount[start] < state.blkIndent + 4 && sidesOf(textOf(start + 1));
  const head = sides && textOf(start).includes("|") && cellsOf(textOf(start), sides.length);
  if (!head || head.length < sides.length) return false;
  if (silent) return true;

  const { parentType } = state;
  state.parentType = "table";
  const beginsBlock = (line) =>
    state.md.block.ruler.getRules("blockquote").some((rule) => rule(state, line, end, true));
  const opening = state.push("table_open", "table", 1);
  state.push("thead_open", "thead", 1);
  pushRow(state, start, "th", head, sides);
  state.push("thead_close", "thead", -1);
  state.push("tbody_open", "tbody", 1);
  let line = start + 2;
  for (; inside(line) && textOf(line) && !beginsBlock(line); line++) {
    pushRow(state, line, "td", cellsOf(textOf(line), sides.length), sides);
  }
  state.push("tbody_close", "tbody", -1);
  state.push("table_close", "table", -1);
  opening.map = [start, line];
  Object.assign(state, { line, parentType });
  return true;
}

export function tables(markdown) {
  const { renderer } = markdown;
  markdown.block.ruler.at("table", table, { alt: ["paragraph", "reference"] });
  renderer.rules.table_open = (tokens, index) =>
    `<div class="ub-table" tabindex="0"${renderer.renderAttrs(tokens[index])}><table>`;
  renderer.rules.table_close = () => "</table></div>";
}
