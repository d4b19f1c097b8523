// <unbroken-answer>: a reducer, its view, and its connection to the server.

import { AnswerView } from "../answer-view.js";
import { onAction, parseExactly } from "../dom.js";
import { initialState, isOver, phaseOf, reduce } from "../reducer.js";
import { follow } from "./follow.js";
import { explain, request, urlOf, word } from "./server.js";
import { WhileVisible, backoffMs, pause } from "./waiting.js";

const REPEAT_STOP_MS = 3000;
const MOST_ANNOUNCED = 1000;

class LiveAnswer extends HTMLElement {
  state = null;
  #view = null;
  #following = new WhileVisible((signal) => follow(this, signal));

  get sessionId() {
    return this.dataset.session;
  }

  get phase() {
    return phaseOf(this.state);
  }

  get text() {
    const parts = this.state.answer?.parts ?? [];
    return parts.flatMap(({ type, text }) => (type === "text" ? [text] : [])).join("\n\n");
  }

  connectedCallback() {
    if (!this.#view) this.#setUp();
    if (this.sessionId && !isOver(this.state)) this.#following.start();
  }

  disconnectedCallback() {
    this.#following.stop();
  }

  #setUp() {
    const source = this.querySelector("script");
    this.state = initialState(source && parseExactly(source.textContent));
    source?.remove();
    this.#view = new AnswerView(this);
    this.#render();
    onAction(this, {
      stop: () => this.stop(),
      resume: () => {
        this.dispatch({ type: "resume" });
        this.#following.start();
      },
      approve: (button) => this.#decide(button, true),
      deny: (button) => this.#decide(button, false),
    });
  }

  /** Give an answer that was shown before its session existed that session. */
  begin(sessionId) {
    this.dataset.session = sessionId;
    if (this.state.cancelWanted) this.#keepStopping();
    if (this.isConnected) this.#following.start();
  }

  dispatch(action) {
    const before = this.phase;
    this.state = reduce(this.state, action);
    if (isOver(this.state)) this.#following.stop();
    if (this.phase === before && action.type === "event") return this.#view.renderSoon(() => this.state);
    this.#render();
    if (this.phase === before) return;
    this.#announce();
    this.dispatchEvent(new CustomEvent("unbroken:phase", { bubbles: true, detail: { phase: this.phase } }));
  }

  stop() {
    if (isOver(this.state) || this.state.cancelWanted) return;
    this.dispatch({ type: "stop" });
    if (this.sessionId) this.#keepStopping();
  }

  /** Ask the server once to stop, and return the phase that it reports. */
  async requestStop() {
    return JSON.parse(await request("DELETE", urlOf("session", this.sessionId))).phase;
  }

  async #keepStopping() {
    for (let failures = 0; !isOver(this.state);) {
      try {
        if ((await this.requestStop()) !== "cancelling") return;
        await pause(REPEAT_STOP_MS);
      } catch (error) {
        if (error.status === 404) return;
        await pause(error.retryAfterMs || backoffMs(++failures));
      }
    }
  }

  async #decide(button, approved) {
    const card = button.closest("[data-call]");
    const problem = card.querySelector("[role=alert]");
    const setBusy = (busy) =>
      card.querySelectorAll("button").forEach((each) => (each.ariaDisabled = String(busy)));
    setBusy(true);
    problem.hidden = true;
    try {
      await request("POST", urlOf("approval", this.sessionId, card.dataset.call), { approved });
    } catch (error) {
      Object.assign(problem, { textContent: explain(error), hidden: false });
      setBusy(false);
    }
  }

  #render() {
    this.#view.render(this.state);
    this.querySelector(".ub-answer-controls")?.toggleAttribute("hidden", isOver(this.state));
  }

  // A screen reader hears each change of phase, and the text once, at the end.
  #announce() {
    const announcer = this.querySelector(".ub-announcer");
    const shown = (selector) => Array.from(this.querySelectorAll(selector), (each) => each.textContent);
    const text =
      this.phase === "completed" ? shown(".ub-text:not([inert])").join(" ").slice(0, MOST_ANNOUNCED) : "";
    const said = [word(this.phase), ...shown("[data-notice]:not([hidden]) > span"), text].join(" ").trim();
    // A label is read out, but is not found by a search of the page or copied with a selection.
    announcer.replaceChildren(
      Object.assign(document.createElement("span"), { role: "img", ariaLabel: said }),
    );
  }
}

// The page's address may have changed since the server wrote the link.
onAction(document, {
  "sign-in": (link) =>
    link.closest(".unbroken") &&
    (link.search = new URLSearchParams({ next: location.pathname + location.search })),
});

customElements.define("unbroken-answer", LiveAnswer);
