// A markdown-it plugin that lays each block out in the direction of its words. `dir="auto"` would go
// by the first letter alone, and Arabic or Hebrew about software often begins with a Latin name.

const WORD = /\p{L}[\p{L}\p{M}]*/gu;
const RIGHT_TO_LEFT = /^[\p{scx=Arab}\p{scx=Hebr}\p{scx=Syrc}\p{scx=Thaa}\p{scx=Nkoo}\p{scx=Adlm}]/u;
const LAID_OUT =
  /^(paragraph|heading|blockquote|bullet_list|ordered_list|list_item|table|th|td|footnote_reference)_open$/;

/** For each token that opens a block with words: "rtl" if its first word or half of its words are. */
function directionsOf(tokens) {
  const [found, open] = [new Map(), []];
  const add = (block, { words, rtl, first }) => {
    if (block && words)
      Object.assign(block, { words: block.words + words, rtl: block.rtl + rtl, first: block.first ?? first });
  };
  for (const token of tokens) {
    if (token.nesting > 0) open.push({ token, words: 0, rtl: 0 });
    else if (token.nesting < 0) {
      const block = open.pop();
      if (block.words) found.set(block.token, block.first || 2 * block.rtl >= block.words ? "rtl" : "ltr");
      add(open.at(-1), block);
    } else if (token.children) {
      const prose = token.children.flatMap(
        (child) => (child.type === "text" && child.content.match(WORD)) || [],
      );
      const rtl = prose.map((word) => RIGHT_TO_LEFT.test(word));
      add(open.at(-1), { words: rtl.length, rtl: rtl.filter(Boolean).length, first: rtl[0] });
    }
  }
  return found;
}

export function directions(markdown) {
  markdown.core.ruler.push("directions", ({ tokens }) => {
    const found = directionsOf(tokens);
    const inherited = [];
    for (const token of tokens) {
      if (token.nesting < 0) inherited.pop();
      if (token.nesting <= 0) continue;
      const own = LAID_OUT.test(token.type) && found.get(token);
      if (own && own !== inherited.at(-1)) token.attrSet("dir", own);
      inherited.push(own || inherited.at(-1));
    }
  });
}
