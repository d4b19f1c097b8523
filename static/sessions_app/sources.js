// An answer's sources: the list below it, and the citations in its text, such as [1] or [1, 2].

import { create, isSafeLink, part } from "./dom.js";

const CITATION = /([[【［]\^?\d+(?:\s?[,，、;–-]\s?\d+)*[\]】］])/;
const NUMBER = /([[【［]?\^?\d+[\]】］]?)/; // with its brackets, so that a link is large enough to hit
const NEVER_CITES = "a, code, .ub-code, .ub-math, sup, .ub-side-note > span";

const numberIn = (text) => /\d+/.exec(text)[0];
// `split` puts what a pattern's group matched at the odd places.
const mapMatches = (text, pattern, change) =>
  text.split(pattern).flatMap((piece, index) => (index % 2 ? change(piece) : piece || []));

function linkTo({ url, title }, text) {
  const link = isSafeLink(url) && { href: url, target: "_blank", rel: "noopener noreferrer nofollow" };
  return create(link ? "a" : "span", { title, ...link }, text);
}

export const mayCite = (text) => CITATION.test(text);

/** Link the citations inside `root`. Every character stays, and brackets with any other number stay text. */
export function linkCitations(root, sources) {
  if (!sources.length) return;
  const byId = new Map(sources.map((source) => [source.sourceId, source]));
  const cite = (citation) => {
    if (!citation.match(/\d+/g).every((number) => byId.has(number))) return citation;
    const links = mapMatches(citation, NUMBER, (piece) => linkTo(byId.get(numberIn(piece)), piece));
    return create("span", { className: "ub-citation" }, ...links);
  };
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    if (!mayCite(text.data) || text.parentElement.closest(NEVER_CITES)) continue;
    const cited = document.createDocumentFragment();
    for (const piece of mapMatches(text.data, CITATION, cite)) cited.append(piece);
    text.replaceWith(cited);
  }
}

/** The site that a link leads to, unless it is this one. The title is not ours, so it may claim any. */
function siteOf(link) {
  return link.href && link.origin !== origin ? link.hostname.replace(/^www\./, "") : "";
}

export function sourceItem(source) {
  const item = part("source");
  const link = linkTo(source, source.title);
  item.querySelector(".ub-source-number").textContent = `[${source.sourceId}]`;
  item.querySelector("bdi").append(link);
  item.querySelector("small").textContent = siteOf(link);
  item.querySelector("p").textContent = source.snippet ?? "";
  return item;
}

/** The list as lines of text, to go with a copy of the answer. */
export const sourcesAsText = (sources) =>
  sources
    .map(({ sourceId, title, url }) => `[${sourceId}] ${title} ${url.replace(/^\//, `${origin}/`)}`.trim())
    .join("\n");
