// The message box, with a draft for each conversation.

import { browserMemory } from "./storage.js";

const touch = matchMedia("(hover: none) and (pointer: coarse)");

export const isComposing = (event) => event.isComposing || event.keyCode === 229;

/** Make a textarea grow with its text, and submit its form on Enter. */
export function enhance(textarea) {
  const fit = () => {
    if (CSS.supports("field-sizing", "content")) return;
    textarea.style.height = "auto";
    textarea.style.height = `${textarea.scrollHeight}px`;
  };
  textarea.addEventListener("input", fit);
  textarea.addEventListener("keydown", (event) => {
    // A phone's keyboard has no Shift+Enter, so there Enter starts a line.
    if (event.key !== "Enter" || event.shiftKey || isComposing(event) || touch.matches) return;
    event.preventDefault();
    textarea.form.requestSubmit();
  });
  return fit;
}

export class Composer {
  #form;
  #box;
  #fit;
  #draft = null;

  /** `send(text)` returns a promise of whether the server took the message, or null if it cannot be sent now. */
  constructor(form, send) {
    this.#form = form;
    this.#box = form.elements.prompt;
    this.#fit = enhance(this.#box);
    this.#box.addEventListener("input", () => browserMemory.set(this.#draft, this.#box.value));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      if (this.#box.value.trim()) this.#submit(send);
    });
  }

  async #submit(send) {
    const [draft, text] = [this.#draft, this.#box.value];
    const sending = send(text);
    if (!sending) return;
    // The draft stays saved until the server has the message.
    this.#show("");
    const sent = await sending;
    const saved = browserMemory.get(draft);
    const typedSince = saved === text ? "" : saved;
    browserMemory.set(draft, sent ? typedSince : [text, typedSince].filter(Boolean).join("\n"));
    if (this.#draft === draft) this.#show(browserMemory.get(draft));
  }

  #show(text) {
    if (this.#box.value !== (text ?? "")) this.#box.value = text ?? "";
    this.#fit();
  }

  /** Change to a conversation's draft. The first time, what was typed while the page loaded wins. */
  open(conversationId) {
    const typed = !this.#draft && this.#box.value;
    this.#draft = `draft:${conversationId ?? "new"}`;
    this.#show(typed || browserMemory.get(this.#draft));
  }

  /** The new conversation has its id now: what is being typed belongs to it. */
  adopt(conversationId) {
    browserMemory.set(this.#draft, null);
    this.#draft = `draft:${conversationId}`;
    browserMemory.set(this.#draft, this.#box.value);
  }

  showButtons({ canSend, canStop }) {
    const [send, stop] = [".ub-send", ".ub-stop"].map((selector) => this.#form.querySelector(selector));
    const focused = document.activeElement;
    send.hidden = !canSend;
    stop.hidden = !canStop;
    if ((focused === send || focused === stop) && focused.hidden) this.focus();
  }

  focus() {
    if (!touch.matches) this.#box.focus({ preventScroll: true });
  }
}
