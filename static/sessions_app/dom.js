// The page's markup and words all come from Django's templates; this is how scripts get at them.

const templates = new Map();
let words;

// A host's card may use the same attributes for ends of its own.
const OURS = ":not(.ub-hosts-card *)";

/** A copy of `<template data-part="name">`. */
export function part(name) {
  if (!templates.has(name)) templates.set(name, document.querySelector(`template[data-part="${name}"]`));
  return document.importNode(templates.get(name).content.firstElementChild, true);
}

/** An element. Children that are strings become text. */
export function create(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** The translated sentence for an error code or a phase, if there is one. Each `{}` takes a value. */
export const word = (name, ...values) =>
  (words ??= part("words"))
    .querySelector(`[data-word~="${CSS.escape(name)}"]`)
    ?.textContent.replaceAll("{}", () => values.shift());

/** A user's name as the log has it, or the words for a guest or for the site's own code. */
export const nameOf = (name) => (/^\(\w+\)$/.test(name) && word(name)) || name;

/** A wait, such as "50 s", in the page's language. */
export function duration(seconds) {
  const [unit, size] = seconds > 5400 ? ["hour", 3600] : seconds > 90 ? ["minute", 60] : ["second", 1];
  return word(unit, Math.ceil(seconds / size));
}

/** Show those descendants whose `attribute` is one of `names`, and hide the others that have it. */
export function showOnly(root, attribute, ...names) {
  for (const element of root.querySelectorAll(`[${attribute}]${OURS}`)) {
    element.toggleAttribute("hidden", !names.includes(element.getAttribute(attribute)));
  }
}

/** To the web, to mail, or to a path of this site. */
export const isSafeLink = (url) => /^(https?:\/\/|mailto:|\/(?![/\\]))/i.test(url);

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Call `handlers[action]` when a `[data-action]` inside `root` is clicked. */
export function onAction(root, handlers) {
  root.addEventListener("click", (event) => {
    const control = event.target.closest(`[data-action]${OURS}`);
    if (control && control.ariaDisabled !== "true") handlers[control.dataset.action]?.(control, event);
  });
}

// The first click of a double click may put another control under the pointer: Stop where Send was, or
// the next card's Approve. The second click was not meant for that one.
let firstClicked;
addEventListener(
  "click",
  (event) => {
    const control = event.target.closest?.(".unbroken :is(a, button)");
    if (event.detail < 2) firstClicked = control;
    else if (control && control !== firstClicked && !control.closest(".ub-switcher")) {
      event.preventDefault();
      event.stopPropagation();
    }
  },
  { capture: true },
);

export async function copy(button, text) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    // A page on plain HTTP has no clipboard API, and a host's frame or policy may forbid it.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill, { once: true });
    document.execCommand("copy");
  }
  button.classList.add("ub-copied");
  setTimeout(() => button.classList.remove("ub-copied"), 1500);
}

/** Parse JSON without rounding long integers: a person must approve the number that the tool gets. */
export function parseExactly(json) {
  if (!/\d{16}/.test(json) || !JSON.rawJSON) return JSON.parse(json);
  return JSON.parse(json, (_, value, { source }) =>
    Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value,
  );
}

/** Make `old` equal to `fresh` with the least change, so that a selection or a scroll inside it holds. */
export function patch(old, fresh) {
  if (old.isEqualNode(fresh)) return old;
  if (old instanceof Text && fresh instanceof Text) {
    let same = 0;
    const [before, after] = [old.data, fresh.data];
    while (same < before.length && before[same] === after[same]) same++;
    old.replaceData(same, before.length, after.slice(same));
    return old;
  }
  if (!(old instanceof HTMLElement) || !old.cloneNode().isEqualNode(fresh.cloneNode())) {
    old.replaceWith(fresh);
    return fresh;
  }
  const kept = [...old.childNodes];
  const wanted = [...fresh.childNodes];
  wanted.forEach((child, index) => (kept[index] ? patch(kept[index], child) : old.append(child)));
  for (const child of kept.slice(wanted.length)) child.remove();
  return old;
}
