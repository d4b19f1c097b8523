// <unbroken-answer>: a reducer, its view, and its connection to the server.

import { AnswerView } from "../answer-view.js";
import { onAction, parseExactly, word } from "../dom.js";
import { cardsOf } from "../parts.js";
import { cursorOf, initialState, isOver, phaseOf, reduce } from "../reducer.js";
import { sourcesAsText } from "../sources.js";
import { onCallerGone } from "./caller.js";
import { handleDecisions } from "./decisions.js";
import "./feedback.js";
import { fileUrl } from "./files.js";
import { follow } from "./follow.js";
import { request, urlOf } from "./server.js";
import { keepStopping, stopIsWanted } from "./stops.js";
import { matchTone } from "./tone.js";
import { report } from "./trouble.js";
import { WhileVisible, backoffMs, pause } from "./waiting.js";

const QUIET_MS = 15_000;
const MOST_ANNOUNCED = 1000;

class LiveAnswer extends HTMLElement {
  state = null;
  #view = null;
  #following = new WhileVisible((signal) => follow(this, signal));
  #silence;
  #lookedUp; // the calls and the cards that the server was asked about

  get sessionId() {
    return this.dataset.session;
  }

  get phase() {
    return phaseOf(this.state);
  }

  get text() {
    const { parts = [], sources = [] } = this.state.answer ?? {};
    const texts = parts.flatMap(({ type, text }) => (type === "text" ? [text] : []));
    return [...texts, sourcesAsText(sources)].filter(Boolean).join("\n\n");
  }

  connectedCallback() {
    if (!this.#view) this.#setUp();
    matchTone(this);
    if (this.sessionId && !isOver(this.state)) this.#following.start();
  }

  disconnectedCallback() {
    this.#following.stop();
  }

  #setUp() {
    const source = this.querySelector("script");
    this.state = initialState(source && parseExactly(source.textContent));
    source?.remove();
    const { cards = {} } = this.state.answer ?? {};
    this.#lookedUp = new Set(Object.keys(cards));
    this.#view = new AnswerView(this, { fileUrl, cards });
    handleDecisions(this);
    this.#render();
    this.#noteProgress();
    onAction(this, {
      stop: () => this.stop(),
      resume: () => {
        this.dispatch({ type: "resume" });
        this.#following.start();
      },
    });
    if (stopIsWanted(this.sessionId)) this.stop();
  }

  /** Give an answer that was shown before its session existed that session. */
  begin(sessionId) {
    this.dataset.session = sessionId;
    if (this.state.cancelWanted) this.#keepStopping();
    if (this.isConnected) this.#following.start();
  }

  /** The answer ahead has ended. No event says so: the log is silent until the model speaks. */
  leaveQueue() {
    this.dispatch({ type: "leave_queue" });
    this.#noteProgress();
  }

  dispatch(action) {
    const [before, cursor] = [this.phase, cursorOf(this.state)];
    this.state = reduce(this.state, action);
    if (isOver(this.state) || this.state.forgotten) this.#following.stop();
    if (cursorOf(this.state) !== cursor) this.#noteProgress();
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

  #keepStopping() {
    keepStopping(this.sessionId, (error) => {
      const refused = error?.passing === false;
      if (refused) this.dispatch({ type: "stop_refused" });
      const slot = this.querySelector(":scope > [data-trouble]");
      report(slot, !isOver(this.state) && !this.state.forgotten && error, { then: !refused && "will_stop" });
    });
  }

  #noteProgress() {
    clearTimeout(this.#silence);
    for (const { dataId } of cardsOf(this.state.answer).filter(({ dataId }) => this.#isNew(dataId)))
      this.#lookUp(urlOf("card", this.sessionId, dataId), ({ html }) => this.#view.showCards({ [dataId]: html }));
    if (isOver(this.state)) return;
    this.#silence = setTimeout(() => this.dispatch({ type: "silence" }), QUIET_MS);
    const unknown = (this.state.answer?.parts ?? []).filter(
      (each) => each.status === "awaiting_approval" && each.approver && this.#isNew(each.toolCallId),
    );
    if (unknown.length)
      this.#lookUp(urlOf("chat_approvers", this.sessionId), (found) => this.#view.showApprovers(found));
  }

  #isNew(id) {
    return !this.#lookedUp.has(id) && this.#lookedUp.add(id);
  }

  /** Ask for what only the server knows: a card's HTML, or who has a permission and what it is called. */
  async #lookUp(url, show) {
    for (let failures = 1; this.isConnected; failures++) {
      try {
        return show(JSON.parse(await request("GET", url)));
      } catch (error) {
        if (error.passing === false) return;
        await pause(backoffMs(failures));
      }
    }
  }

  #render() {
    this.#view.render(this.state);
    const ended = isOver(this.state) || Boolean(this.state.forgotten);
    this.querySelector(".ub-answer-controls")?.toggleAttribute("hidden", ended);
  }

  // A screen reader hears each change of phase, and the text once, at the end.
  #announce() {
    const announcer = this.querySelector(".ub-announcer");
    const shown = (selector) => Array.from(this.querySelectorAll(selector), (each) => each.textContent);
    const text =
      this.phase === "completed" ? shown(".ub-text:not([inert])").join(" ").slice(0, MOST_ANNOUNCED) : "";
    const asks = this.state.answer?.parts.some((each) => each.status === "awaiting_input");
    const phase = word(this.phase === "waiting" && asks ? "asking" : this.phase);
    const said = [phase, ...shown("[data-notice]:not([hidden]) > span"), text].join(" ").trim();
    // A label is read out, but is not found by a search of the page or copied with a selection.
    announcer.replaceChildren(
      Object.assign(document.createElement("span"), { role: "img", ariaLabel: said }),
    );
  }
}

onCallerGone((refusal) => {
  for (const answer of document.querySelectorAll("unbroken-answer")) {
    answer.dispatch({ type: "forget" });
    answer.parentElement.querySelector(".ub-framed > .ub-after")?.remove();
    report(answer.querySelector(":scope > [data-trouble]"), refusal);
  }
});

customElements.define("unbroken-answer", LiveAnswer);
