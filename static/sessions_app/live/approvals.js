// <unbroken-approvals>: the tool calls that wait for this user.
// A card stays where it is once it is decided, and new ones come last, so no button moves under the pointer.

import { toolCard } from "../cards.js";
import { parseExactly, showOnly } from "../dom.js";
import { onCallerGone } from "./caller.js";
import { handleDecisions } from "./decisions.js";
import { request, urlOf } from "./server.js";
import { matchTone } from "./tone.js";
import { report } from "./trouble.js";
import { repeatWhileVisible } from "./waiting.js";

const POLL_MS = 3000;
const DECIDER = { mayWrite: true, approvers: {} };

const itemsIn = (element) => [...element.querySelectorAll("[data-approval]")];

function settle(item, outcome) {
  item.dataset.outcome = outcome;
  showOnly(item, "data-outcome-is", outcome);
  for (const control of item.querySelectorAll(".ub-decision :is(button, input)"))
    control.ariaDisabled = "true";
}

class Approvals extends HTMLElement {
  #polling = repeatWhileVisible(() => this.#refresh(), POLL_MS);
  #list = null;
  #locked = false;

  connectedCallback() {
    if (!this.#list) this.#setUp();
    matchTone(this);
    if (!this.#locked) this.#polling.start();
  }

  disconnectedCallback() {
    this.#polling.stop();
  }

  #setUp() {
    this.#list = this.querySelector("ul");
    handleDecisions(this, (card, approved) => settle(card.closest("li"), approved ? "approved" : "denied"));
    itemsIn(this).forEach((item) => this.#draw(item));
    onCallerGone((refusal) => {
      this.#locked = this.toggleAttribute("data-locked", true);
      this.#polling.stop();
      this.#list.replaceChildren();
      this.#report(refusal);
    });
  }

  #draw(item) {
    const source = item.querySelector("script");
    const { element, update } = toolCard(DECIDER);
    source.replaceWith(element);
    update({ ...parseExactly(source.textContent), status: "awaiting_approval", output: null });
  }

  #report(error) {
    report(this.querySelector(":scope > [data-trouble]"), error);
  }

  async #refresh() {
    const fresh = document.createElement("template");
    try {
      fresh.innerHTML = await request("GET", urlOf("chat_approvals"));
    } catch (error) {
      return this.#locked || this.#report(error);
    }
    if (this.#locked) return;
    this.#report(null);
    const waiting = new Map(itemsIn(fresh.content).map((item) => [item.dataset.approval, item]));
    for (const item of itemsIn(this)) {
      const gone = !waiting.delete(item.dataset.approval);
      if (gone && !item.dataset.outcome && !item.querySelector("[data-sent]")) settle(item, "gone");
    }
    for (const item of waiting.values()) this.#draw(this.#list.appendChild(item));
  }
}

customElements.define("unbroken-approvals", Approvals);
