// Shows a reducer state in an answer's shell. It makes no request, so the admin's replay uses it too.

import { questionCard, readable, toolCard } from "./cards.js";
import { copy, duration, nameOf, onAction, part, setText, showOnly, word } from "./dom.js";
import { loadMarkdown, proseIn } from "./prose.js";
import { isOver, phaseOf } from "./reducer.js";

const WITHDRAW_MS = 1500; // as long as its animation

function textPart({ repaint }) {
  const element = part("text");
  const show = proseIn(element, repaint);
  return { element, update: ({ text }, growing) => show(text, !growing) };
}

function reasoningPart({ repaint }) {
  const element = part("reasoning");
  const show = proseIn(element.querySelector(".ub-markdown"), repaint);
  element.addEventListener("toggle", repaint);
  return {
    element,
    update({ text }, growing) {
      showOnly(element, "data-when", growing ? "growing" : "whole");
      return !element.open || show(text, !growing);
    },
  };
}

const PARTS = { text: textPart, reasoning: reasoningPart, tool: toolCard, input: questionCard };

const dataOf = (answer, name) => answer?.data?.findLast((each) => each.name === name)?.value;

/** Whether it is the model, and not a tool or a person, that has to act next. */
const modelsTurn = ({ answer }) => !answer?.parts.some((each) => /^(running|awaiting_)/.test(each.status));

function noticesOf(state) {
  const { answer, connection } = state;
  const phase = phaseOf(state);
  const always = [
    answer?.omittedTurns && "trimmed",
    answer?.recoveries && "recovered",
    answer?.resumptions && "resumed",
    answer?.answeredBy && "fallback",
    dataOf(answer, "tools_missing") && "tools_missing",
    dataOf(answer, "tools_left_out") && "tools_left_out",
  ];
  if (isOver(state)) return [...always, phase, answer.finishReason];
  if (phase === "failed") return [...always, connection.reason];
  if (phase !== "streaming") return [...always, phase];
  return [...always, dataOf(answer, "retrying") ? "retrying" : state.quiet && modelsTurn(state) && "quiet"];
}

function withdraw(element) {
  element.classList.add("ub-withdrawn");
  element.inert = true;
  setTimeout(() => element.remove(), WITHDRAW_MS);
}

/** A block's code, with that of the pieces into which it is cut while it grows. */
function codeOf(frame) {
  const next = frame.nextElementSibling;
  return (
    frame.querySelector("code").textContent + (next?.matches(".ub-continued") ? `\n${codeOf(next)}` : "")
  );
}

export class AnswerView {
  #element;
  #parts = new Map();
  #state = null;
  #frame = 0;
  #restUntil = 0;
  #viewer;
  #output;
  #retry = null; // the wait that is being counted down, and when it ends
  #tick;

  constructor(element) {
    this.#element = element;
    loadMarkdown();
    const { readonly, owner } = element.dataset;
    const repaint = () => this.render(this.#state);
    this.#viewer = { mayWrite: readonly === undefined, owner, approvers: {}, repaint };
    onAction(element, { "copy-code": (button) => copy(button, codeOf(button.closest(".ub-code"))) });
  }

  /** Show a state now. It may be any state, also an earlier one. */
  render(state) {
    const began = performance.now();
    const recovered = state.answer?.recoveries > this.#state?.answer?.recoveries;
    const element = this.#element;
    this.#state = state;
    const caughtUp = this.#renderParts(state, recovered);
    element.dataset.phase = phaseOf(state);
    element.toggleAttribute("data-taken-back", Boolean(state.answer?.takenBack));
    this.#renderNotices(state);
    this.#renderOutput(state.answer?.output ?? null);
    element.querySelector(".ub-working").hidden = !this.#awaitsModel(state);
    // A block that cannot be cut makes repaints slow; then they are also rare.
    this.#restUntil = performance.now() + 2 * (performance.now() - began);
    if (!caughtUp) this.renderSoon(() => this.#state);
  }

  /** Show the state that `latest()` gives at the next frame. */
  renderSoon(latest) {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() =>
      performance.now() < this.#restUntil ? this.renderSoon(latest) : this.render(latest()),
    );
  }

  /** Say of each permission what it is called, and whether the reader has it. */
  showApprovers(approvers) {
    Object.assign(this.#viewer.approvers, approvers);
    this.renderSoon(() => this.#state);
  }

  #renderNotices(state) {
    const { answer, connection } = state;
    const texts = {
      omitted: answer?.omittedTurns,
      summary: answer?.summary,
      failure: answer?.error?.message,
      refusal: connection.message,
      "answered-by": answer?.answeredBy,
      servers: [dataOf(answer, "tools_missing")?.servers].flat().join(", "),
      stopped: answer?.stoppedBy ? word("stopped_by", nameOf(answer.stoppedBy)) : word("stopped"),
      retrying: this.#countDown(!isOver(state) && dataOf(answer, "retrying")),
    };
    showOnly(this.#element, "data-notice", ...noticesOf(state), answer?.summary && "summary");
    for (const slot of this.#element.querySelectorAll("[data-text]"))
      setText(slot, String(texts[slot.dataset.text] ?? ""));
  }

  #countDown(wait) {
    clearTimeout(this.#tick);
    if (!wait) return (this.#retry = null);
    // By value, because each snapshot brings a new object.
    const name = JSON.stringify(wait);
    if (this.#retry?.name !== name) this.#retry = { name, endsAt: Date.now() + 1000 * wait.seconds };
    const seconds = (this.#retry.endsAt - Date.now()) / 1000;
    if (!(seconds > 0)) return word("retrying");
    this.#tick = setTimeout(this.#viewer.repaint, 1000);
    return word("retrying_in", duration(seconds));
  }

  #renderOutput(output) {
    if (output === this.#output) return;
    const frame = this.#element.querySelector(".ub-output");
    frame.hidden = (this.#output = output) === null;
    frame.lastElementChild.replaceChildren(frame.hidden ? "" : readable(output));
  }

  #awaitsModel(state) {
    const writing = ["text", "reasoning"].includes(state.answer?.parts.at(-1)?.type);
    return !writing && modelsTurn(state) && ["idle", "streaming"].includes(phaseOf(state));
  }

  #renderParts(state, recovered) {
    // A newer server may send kinds of part that this page does not know.
    const parts = (state.answer?.parts ?? []).filter((each) => Object.hasOwn(PARTS, each.type));
    const ids = new Set(parts.map((each) => each.firstEventId));
    for (const [id, { element }] of this.#parts) {
      if (ids.has(id)) continue;
      this.#parts.delete(id);
      if (recovered) withdraw(element);
      else element.remove();
    }
    let caughtUp = true;
    let before = null;
    for (const each of parts) {
      let view = this.#parts.get(each.firstEventId);
      if (!view) {
        view = PARTS[each.type](this.#viewer);
        this.#parts.set(each.firstEventId, view);
        if (before) before.after(view.element);
        else this.#element.querySelector(".ub-parts").prepend(view.element);
      }
      const growing =
        each === parts.at(-1) && Number(each.firstEventId) > Number(state.answer.settledEventId);
      caughtUp = view.update(each, growing) && caughtUp;
      before = view.element;
    }
    return caughtUp;
  }
}
