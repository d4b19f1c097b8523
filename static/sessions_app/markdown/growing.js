// Markdown that grows. Finished blocks are left alone, so a repaint costs the same at any length.

import { patch } from "../dom.js";
import { linkCitations, mayCite } from "../sources.js";
import { decorate } from "./extras.js";
import { blocksOf, htmlOf } from "./parser.js";

// An open block longer than this is cut into pieces until the last render joins them.
const PIECE = 4000;
// The most new text that one update takes in.
const BITE = 1500;

function lineStarts(text) {
  return [0, ...Array.from(text.matchAll(/\r\n?|\n/g), (match) => match.index + match[0].length)];
}

/** Where to cut an open block, and what its rest needs in front to be the same kind of block. */
function cutOf(tokens, source) {
  const starts = lineStarts(source);
  const [first, end] = tokens[0].map;
  const lastLine = Math.min(end, starts.length) - 1;
  const withHead = (lines) =>
    lastLine > first + lines && {
      at: starts[lastLine],
      head: source.slice(starts[first], starts[first + lines]),
    };
  switch (tokens[0].type) {
    case "fence": {
      const oneLongLine = lastLine > first && source.length - starts[lastLine] > PIECE;
      return oneLongLine
        ? { at: source.length - 1, head: source.slice(starts[first], starts[first + 1]) }
        : withHead(1);
    }
    case "table_open":
      return withHead(2);
    case "paragraph_open": {
      const at = Math.max(
        ...["\n", ". ", "。"].map((mark) => source.lastIndexOf(mark, source.length - 3) + mark.length),
      );
      return { at: at > PIECE / 2 ? at : source.lastIndexOf(" ") + 1, head: "" };
    }
    default: {
      // A list's last item, or a quotation's last block.
      const item = tokens.findLast((token) => token.level === 1 && token.map);
      return item && item.map[0] > first && { at: starts[item.map[0]], head: "" };
    }
  }
}

export class GrowingMarkdown {
  #root;
  #blocks = []; // each {html, element}
  #text = "";
  #whole = false;
  #settledBlocks = 0;
  #open = ""; // the source of the blocks after those
  #continues = false; // the first open block is the rest of a cut one
  #sources = [];

  constructor(root) {
    this.#root = root;
  }

  /** Link citations to these sources, also in the text that is shown already. */
  cite(sources) {
    if (sources === this.#sources || !(sources.length || this.#sources.length)) return;
    this.#sources = sources;
    for (const block of this.#blocks) if (mayCite(block.html)) this.#draw(block);
  }

  /** Show `text`, which is `whole` once it will not grow. Returns false if it needs another call to catch up. */
  update(text, whole) {
    if (text === this.#text && whole === this.#whole) return true;
    if (whole || this.#whole || !text.startsWith(this.#text)) {
      this.#text = this.#open = "";
      this.#settledBlocks = 0;
      this.#continues = false;
    }
    this.#whole = whole;
    const added = text.slice(this.#text.length, whole ? undefined : this.#text.length + BITE);
    this.#text = text.slice(0, this.#text.length + added.length);
    this.#open += added;
    const blocks = blocksOf(this.#open);
    const shown = this.#settledBlocks + blocks.length;
    blocks.forEach((tokens, index) =>
      this.#show(this.#settledBlocks + index, tokens, !index && this.#continues),
    );
    for (const { element } of this.#blocks.splice(shown)) element.remove();
    if (!whole) this.#settle(blocks);
    return this.#text.length === text.length;
  }

  #settle(blocks) {
    const starts = lineStarts(this.#open);
    // A block can still join the one before it until its first two lines are complete.
    const finished = blocks.findLastIndex(([{ map }]) => map[0] + 2 < starts.length);
    const long = this.#open.length > PIECE;
    const count = long ? blocks.length - 1 : finished;
    if (count > 0) {
      this.#settledBlocks += count;
      this.#open = this.#open.slice(starts[blocks[count][0].map[0]]);
      this.#continues = false;
    } else if (long && blocks.length) this.#cut(blocks[0]);
  }

  #cut(tokens) {
    const { at, head } = cutOf(tokens, this.#open) || {};
    const piece = at && blocksOf(this.#open.slice(0, at))[0];
    if (!piece) return;
    this.#show(this.#settledBlocks++, piece, this.#continues, true);
    this.#open = head + this.#open.slice(at);
    this.#continues = true;
    blocksOf(this.#open).forEach((rest, index) => this.#show(this.#settledBlocks + index, rest, !index));
  }

  #show(index, tokens, continues, cut = false) {
    const block = (this.#blocks[index] ??= {});
    const html = htmlOf(tokens);
    if (block.html === html && block.continues === continues && block.cut === cut) return;
    this.#draw(Object.assign(block, { html, continues, cut }));
  }

  #draw(block) {
    const holder = document.createElement("div");
    holder.innerHTML = block.html;
    const improvable = decorate(holder);
    linkCitations(holder, this.#sources);
    const fresh = holder.firstElementChild;
    // On the old element too, or `patch` would replace it.
    for (const element of [fresh, block.element]) {
      element?.classList.toggle("ub-continued", block.continues);
      element?.classList.toggle("ub-cut", block.cut);
      if (element?.className === "") element.removeAttribute("class");
    }
    block.element = block.element ? patch(block.element, fresh) : this.#root.appendChild(fresh);
    if (!improvable || block.waits) return;
    block.waits = true;
    improvable.then(() =>
      // A task for each block, so that a long history does not hold the page up.
      setTimeout(() => {
        block.waits = false;
        if (block.element.parentNode) this.#draw(block);
      }),
    );
  }
}
