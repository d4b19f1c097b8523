// The Markdown renderer is half of all the script, and a chat can be used before it has an answer.
// So it loads with the first answer. Until then, or if it cannot be loaded, text is shown as it came.

import { setText } from "./dom.js";

let loading;
let GrowingMarkdown;

export const loadMarkdown = () =>
  (loading ??= Promise.all([
    import("./markdown/growing.js"),
    // Named here so that the deepest and largest modules load without waiting for those above them.
    import("./markdown/parser.js"),
    import("./vendor/markdown-it/markdown-it.esm.min.js"),
    import("./vendor/get-east-asian-width/lookup.js"),
  ]).then(([module]) => ({ GrowingMarkdown } = module), console.warn));

/** A function `(text, isWhole, sources)` that shows text in the element, and returns whether it has caught up. */
export function proseIn(element, repaint) {
  let markdown;
  if (!GrowingMarkdown) loadMarkdown().then(repaint);
  return (text, isWhole, sources) => {
    if (element.classList.toggle("ub-plain", !GrowingMarkdown)) {
      setText(element, text);
      return true;
    }
    if (!markdown) element.replaceChildren();
    markdown ??= new GrowingMarkdown(element);
    if (sources) markdown.cite(sources);
    return markdown.update(text, isWhole);
  };
}
