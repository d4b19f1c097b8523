// The buttons under a prompt and under its answer.

import { copy, onAction, part } from "../dom.js";
import { urlOf } from "../live/server.js";
import { tabMemory } from "../live/storage.js";
import { Attachments, entriesOf } from "./attachments.js";
import { contentOfForm, enhance, isComposing } from "./composer.js";
import htmx, { onReply } from "./htmx.js";
import { discardEdit } from "./outbox.js";
import { answerOf, contentOf, promptOf } from "./thread.js";

const turnOf = (element) => element.closest(".ub-turn");
const editOf = (turn) => `edit:${turn.dataset.turn}`;

export class TurnActions {
  #thread;
  #scroller;
  #chat;
  #switched = null; // the arrow that was pressed, while its version is loading

  /** `chat` has `send(content, turn, fields)`, which asks instead of that turn, `giveBack(content)`, `focus()` and `fail(error, retry)`. */
  constructor(root, thread, scroller, chat) {
    this.#thread = thread;
    this.#scroller = scroller;
    this.#chat = chat;
    const askAgain = (turn, fields) => chat.send(contentOf(turn), turn, fields);
    onAction(root, {
      "copy-prompt": (button) => copy(button, promptOf(turnOf(button))),
      "copy-answer": (button) => copy(button, answerOf(turnOf(button)).text),
      regenerate: (button) => askAgain(turnOf(button)),
      continue: (button) => askAgain(turnOf(button), { continues: turnOf(button).dataset.turn }),
      edit: (button) => this.#openEditor(turnOf(button), contentOf(turnOf(button))).focus(),
      "cancel-edit": (button) => this.#closeEditor(button.form),
      "take-back": (button) => this.#takeBack(turnOf(button)),
      "send-now": () => {
        thread.live?.stop();
        chat.focus();
      },
      details: (button) => this.#toggleDetails(button),
      earlier: () => thread.loadEarlier(),
      branch: (arrow) => {
        const { top } = arrow.parentElement.getBoundingClientRect();
        this.#switched = { sessionId: arrow.value, side: arrow.dataset.side, top };
        thread.switchTo(arrow.value);
      },
    });
  }

  /** The turns have changed: reopen the edits that a reload closed, and keep the version arrows where they were. */
  update() {
    for (const turn of this.#thread.turns) {
      const prompt = tabMemory.get(editOf(turn)) ?? "";
      const edited = prompt || entriesOf(tabMemory, editOf(turn)).length;
      if (edited && !turn.querySelector(".ub-editor")) this.#openEditor(turn, { prompt, files: [] });
      if (this.#switched && turn.dataset.turn === this.#switched.sessionId) {
        const usable = (selector) => turn.querySelector(`.ub-switcher ${selector}:enabled`);
        (usable(`[data-side=${this.#switched.side}]`) ?? usable("button"))?.focus({ preventScroll: true });
        this.#scroller.put(turn.querySelector(".ub-switcher"), this.#switched.top);
        this.#switched = null;
      }
    }
  }

  #takeBack(turn) {
    turn.toggleAttribute("data-given-back", true);
    answerOf(turn).stop();
    this.#chat.giveBack(contentOf(turn));
  }

  #openEditor(turn, { prompt, files }) {
    const editor = part("editor");
    const box = editor.elements.edited;
    turn.querySelector(".ub-prompt").append(editor);
    tabMemory.set(editOf(turn), (box.value = prompt));
    const attachments = new Attachments(editor, tabMemory);
    attachments.open(editOf(turn));
    attachments.restore(files);
    enhance(box)();
    box.addEventListener("input", () => tabMemory.set(editOf(turn), box.value));
    editor.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || isComposing(event)) return;
      event.preventDefault();
      event.stopPropagation();
      this.#closeEditor(editor);
    });
    editor.addEventListener("submit", (event) => {
      event.preventDefault();
      const content = contentOfForm(box.value, attachments);
      if (content) this.#chat.send(content, turn);
    });
    return box;
  }

  #closeEditor(editor) {
    const turn = turnOf(editor);
    discardEdit(turn.dataset.turn);
    editor.remove();
    turn.querySelector("[data-action=edit]").focus();
  }

  #toggleDetails(button) {
    const target = turnOf(button).querySelector(".ub-details");
    if (!button.hasAttribute("aria-controls")) {
      button.setAttribute("aria-controls", (target.id = `ub-details-${turnOf(button).dataset.turn}`));
      onReply(button, (failure) => {
        if (failure) button.ariaExpanded = "false";
        this.#chat.fail(failure, () => button.click());
      });
    }
    const open = button.ariaExpanded !== "true";
    button.ariaExpanded = String(open);
    if (open)
      htmx.ajax("GET", urlOf("chat_details", turnOf(button).dataset.turn), { source: button, target });
    else target.replaceChildren();
  }
}
