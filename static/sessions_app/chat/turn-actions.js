// The buttons under a prompt and under its answer.

import { copy, onAction, part } from "../dom.js";
import { urlOf } from "../live/server.js";
import { enhance, isComposing } from "./composer.js";
import htmx from "./htmx.js";
import { answerOf } from "./thread.js";

const turnOf = (element) => element.closest(".ub-turn");
const promptOf = (element) => turnOf(element).querySelector(".ub-bubble").textContent;

function closeEditor(editor) {
  const turn = turnOf(editor);
  editor.remove();
  turn.querySelector("[data-action=edit]").focus();
}

function openEditor(button, send) {
  const turn = turnOf(button);
  const editor = part("editor");
  const box = editor.elements.edited;
  turn.querySelector(".ub-prompt").append(editor);
  box.value = promptOf(turn);
  enhance(box)();
  box.focus();
  editor.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || isComposing(event)) return;
    event.preventDefault();
    closeEditor(editor);
  });
  editor.addEventListener("submit", (event) => {
    event.preventDefault();
    if (box.value.trim()) send(box.value, turn);
  });
}

function toggleDetails(button) {
  const target = turnOf(button).querySelector(".ub-details");
  const open = button.ariaExpanded !== "true";
  button.ariaExpanded = String(open);
  if (open) htmx.ajax("GET", urlOf("chat_details", turnOf(button).dataset.turn), { source: button, target });
  else target.replaceChildren();
}

/** `send(prompt, turn)` asks instead of that turn. */
export function handleTurnActions(root, thread, scroller, send) {
  onAction(root, {
    "copy-prompt": (button) => copy(button, promptOf(button)),
    "copy-answer": (button) => copy(button, answerOf(turnOf(button)).text),
    regenerate: (button) => send(promptOf(button), turnOf(button)),
    edit: (button) => openEditor(button, send),
    "cancel-edit": (button) => closeEditor(button.form),
    details: toggleDetails,
    earlier: () => thread.loadEarlier(),
    async branch({ value, dataset }) {
      scroller.hold();
      await thread.switchTo(value);
      const switcher = root.querySelector(`[data-turn="${value}"] .ub-switcher`);
      const usable = (selector) => switcher?.querySelector(`${selector}:enabled`);
      (usable(`[data-side=${dataset.side}]`) ?? usable("button"))?.focus();
    },
  });
}
