// The message box, with a draft for each conversation.

import { browserMemory, joined } from "../live/storage.js";
import { Attachments, discardFiles } from "./attachments.js";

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

/** The `{prompt, files}` of a form that is submitted, unless it is empty or its files are not ready. */
export function contentOfForm(text, attachments) {
  const [files, prompt] = [attachments.ready(), text.trim() && text];
  return files && (prompt || files.length) ? { prompt, files } : null;
}

export class Composer {
  #form;
  #box;
  #fit;
  #place;
  #attachments;
  #send;
  #givenBack = ""; // the messages at the start of the draft that came back since the last send
  /** The name of the draft in the box. */
  draft = null;
  /** Whether the user has been in this window since they last typed here. */
  attended = false;

  /** `send({prompt, files})` takes the message over, and gives it back if it fails. */
  constructor(form, place, send) {
    this.#form = form;
    this.#place = place;
    this.#send = send;
    this.#box = form.elements.prompt;
    this.#fit = enhance(this.#box);
    this.#attachments = new Attachments(form, browserMemory);
    addEventListener("storage", () => this.#attachments.show()); // another tab may show the same draft
    this.#box.addEventListener("input", () => {
      this.attended = true;
      browserMemory.set(this.draft, this.#box.value);
    });
    addEventListener("blur", () => (this.attended = false));
    document.addEventListener("visibilitychange", () => (this.attended = false));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.submit();
    });
  }

  /** Send the attached files with the text in the box, or with a `sample` prompt, which leaves that text. */
  submit(sample) {
    const content = contentOfForm(sample ?? this.#box.value, this.#attachments);
    if (!content) return;
    [this.#givenBack, this.attended] = ["", true];
    if (!sample) this.#write(this.draft, "");
    this.#discardFiles(this.draft);
    this.#send(content);
  }

  #nameOf(conversationId) {
    return `draft:${conversationId ?? `new${this.#place}`}`;
  }

  #write(draft, text) {
    browserMemory.set(draft, text);
    if (draft === this.draft) this.#show(text);
  }

  #discardFiles(draft) {
    discardFiles(browserMemory, draft);
    this.#attachments.show();
  }

  /** Show nothing of the draft any more, though it stays remembered. */
  hide() {
    this.#show("");
    this.#attachments.open(null);
    this.#form.hidden = true;
  }

  #show(text) {
    if (this.#box.value !== (text ?? "")) this.#box.value = text ?? "";
    this.#fit();
  }

  /** Put a message that was not sent back into its draft, before whatever was typed since. */
  giveBack({ prompt, files }, draft = this.draft) {
    this.#attachments.restore(files, draft);
    const now = browserMemory.get(draft) ?? "";
    const earlier = now.startsWith(this.#givenBack) ? this.#givenBack : "";
    this.#givenBack = joined(earlier, prompt);
    this.#write(draft, joined(this.#givenBack, now.slice(earlier.length).replace(/^\n/, "")));
  }

  /** Change to a conversation's draft. The first time, what was typed while the page loaded is added. */
  open(conversationId) {
    const typed = !this.draft && this.#box.value;
    this.draft = this.#nameOf(conversationId);
    this.#attachments.open(this.draft);
    const saved = browserMemory.get(this.draft);
    this.#write(this.draft, typed && typed !== saved ? joined(saved, typed) : saved);
  }

  /** What is being typed now belongs to this conversation, or to a new one, after any draft that it has. */
  moveTo(conversationId) {
    const text = this.#box.value;
    if (browserMemory.get(this.draft) === text) browserMemory.set(this.draft, null);
    this.draft = this.#nameOf(conversationId);
    this.#attachments.moveTo(this.draft);
    const saved = browserMemory.get(this.draft);
    // Another tab that showed the same draft may have moved it already.
    this.#write(this.draft, saved?.endsWith(text) ? saved : joined(saved, text));
  }

  discard(conversationId) {
    this.#write(this.#nameOf(conversationId), "");
    this.#discardFiles(this.#nameOf(conversationId));
  }

  showStop(canStop) {
    const stop = this.#form.querySelector(".ub-stop");
    const focused = this.#form.contains(document.activeElement) && document.activeElement;
    stop.hidden = !canStop;
    if (focused && !focused.checkVisibility()) this.focus();
  }

  focus() {
    if (!touch.matches) this.#box.focus({ preventScroll: true });
  }
}
