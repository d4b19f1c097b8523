// <unbroken-feedback>: thumbs and a comment for the answer before it. It shows only what the server has.

import { onAction, part } from "../dom.js";
import { request, urlOf } from "./server.js";
import { tabMemory } from "./storage.js";
import { report } from "./trouble.js";

class Feedback extends HTMLElement {
  #sending = null;

  connectedCallback() {
    if (this.#sending) return;
    this.#sending = Promise.resolve();
    onAction(this, {
      rate: (thumb) => this.#rate(thumb.ariaPressed === "true" ? null : thumb.value),
      comment: () => this.#openForm(this.dataset.comment).focus(),
      "cancel-comment": () => this.#closeForm(),
    });
    const typed = tabMemory.get(this.#draft);
    if (typed && this.#rating) this.#openForm(typed);
  }

  get #sessionId() {
    return this.closest(".ub-turn, .ub-embedded").querySelector("unbroken-answer").dataset.session;
  }

  get #draft() {
    return `comment:${this.#sessionId}`;
  }

  get #rating() {
    return this.querySelector("[aria-pressed=true]")?.value;
  }

  #rate(rating) {
    this.#send({ rating }, () => (rating ? this.#openForm(this.dataset.comment) : this.#closeForm()));
  }

  /** One at a time, so that the last click is the one that counts. */
  #send(body, then) {
    const slot = this.querySelector("[data-trouble]");
    this.#sending = this.#sending.then(async () => {
      report(slot, null);
      try {
        this.#show(JSON.parse(await request("POST", urlOf("feedback", this.#sessionId), body)));
        then();
      } catch (error) {
        report(slot, error, { retry: () => this.#send(body, then) });
      }
    });
  }

  #show({ rating, comment }) {
    for (const thumb of this.querySelectorAll("[data-action=rate]"))
      thumb.ariaPressed = String(thumb.value === rating);
    this.dataset.comment = comment ?? "";
  }

  #openForm(text) {
    if (this.querySelector("form")) return this.querySelector("input");
    const form = this.appendChild(part("comment"));
    const field = Object.assign(form.elements.comment, { value: text });
    field.addEventListener("input", () => tabMemory.set(this.#draft, field.value));
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send({ rating: this.#rating, comment: field.value.trim() }, () => this.#closeForm());
    });
    form.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || event.isComposing) return;
      event.preventDefault();
      event.stopPropagation();
      this.#closeForm();
    });
    form.scrollIntoView({ block: "nearest" });
    return field;
  }

  #closeForm() {
    const form = this.querySelector("form");
    tabMemory.set(this.#draft, null);
    if (form?.contains(document.activeElement)) this.querySelector("[aria-pressed=true]")?.focus();
    form?.remove();
  }
}

customElements.define("unbroken-feedback", Feedback);
