// Code highlighting and math, whose libraries load when an answer first needs them.

import { part } from "../dom.js";

const MOST_HIGHLIGHTED = 200_000;
const LONG_LINE = /^.{1000}/m; // minified code, on which some grammars are quadratic
const TEX_OPTIONS = { throwOnError: true, maxSize: [20, 200] };

function lazy(load) {
  const library = {
    loading: null,
    loaded: null,
    load() {
      library.loading ??= load().then(
        (module) => (library.loaded = module.default),
        () => new Promise(() => {}), // The source stays readable as it is.
      );
      return library.loading;
    },
  };
  return library;
}

const highlighter = lazy(() => import("../vendor/highlight.js/highlight.min.js"));
const typesetter = lazy(() => {
  const href = new URL("../vendor/temml/Temml-Local.css", import.meta.url);
  document.head.append(Object.assign(document.createElement("link"), { rel: "stylesheet", href }));
  return import("../vendor/temml/temml.min.js");
});

function frameCode(source, missing) {
  const { info } = source.dataset;
  const [language] = info.split(/[\s:{,]/, 1);
  const text = source.textContent;
  const frame = part("code");
  const code = frame.querySelector("code");
  frame.querySelector(".ub-code-language").textContent = info;
  if (highlighter.loaded?.getLanguage(language) && text.length < MOST_HIGHLIGHTED && !LONG_LINE.test(text)) {
    code.innerHTML = highlighter.loaded.highlight(text, { language, ignoreIllegals: true }).value;
  } else code.textContent = text;
  if (language && !highlighter.loaded) missing.add(highlighter);
  source.replaceWith(frame);
}

function typeset(element, missing) {
  if (!typesetter.loaded) return missing.add(typesetter);
  const tex = element.textContent;
  try {
    // To TeX, a bare % starts a comment, which would hide the rest of "50% of x".
    const literal = tex.replace(/\\[^]|%/g, (found) => (found === "%" ? "\\%" : found));
    typesetter.loaded.render(literal, element, {
      ...TEX_OPTIONS,
      displayMode: element.matches(".ub-display"),
    });
    for (const labelled of element.querySelectorAll("[id]")) labelled.removeAttribute("id");
  } catch {
    element.textContent = tex;
  }
}

/** Frame and highlight code, and typeset math. Returns a promise if that is worth doing again once it resolves. */
export function decorate(root) {
  const missing = new Set();
  for (const source of root.querySelectorAll("pre")) frameCode(source, missing);
  for (const element of root.querySelectorAll(".ub-math")) typeset(element, missing);
  return missing.size ? Promise.race([...missing].map((library) => library.load())) : null;
}
