// Light or dark, as what is behind an embedded part. Most sites paint a dark theme or card without
// declaring `color-scheme`, so styles alone cannot tell.

const pixel = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });

/** From 0 to 255, or null if the colour is mostly transparent. */
function brightness(colour) {
  pixel.clearRect(0, 0, 1, 1);
  pixel.fillStyle = colour;
  pixel.fillRect(0, 0, 1, 1);
  const [red, green, blue, alpha] = pixel.getImageData(0, 0, 1, 1).data;
  return alpha < 128 ? null : 0.3 * red + 0.6 * green + 0.1 * blue;
}

const around = (element) =>
  element.parentElement ? [element.parentElement, ...around(element.parentElement)] : [];

function paint(root) {
  const behind = around(root)
    .map((each) => brightness(getComputedStyle(each).backgroundColor))
    .find((value) => value !== null);
  root.dataset.tone = behind === undefined ? "" : behind < 128 ? "dark" : "light";
}

const paintAll = () => document.querySelectorAll(".ub-embedded").forEach(paint);
const themeSwitches = new MutationObserver(paintAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", paintAll);
addEventListener("load", paintAll);

/** Keep the embedded part that holds this element, if one does, in tone with its page. */
export function matchTone(element) {
  const root = element.closest(".ub-embedded:not([data-tone])");
  if (!root) return;
  paint(root);
  for (const each of around(root)) themeSwitches.observe(each, { attributes: true });
}
