// Shows a reducer state in an answer's shell. It makes no request, so the admin's replay uses it too.

import { readable } from "./cards.js";
import { copy, duration, nameOf, onAction, patch, setText, showOnly, word } from "./dom.js";
import { KINDS, outputOf, partsOf } from "./parts.js";
import { loadMarkdown } from "./prose.js";
import { isOver, phaseOf } from "./reducer.js";
import { sourceItem } from "./sources.js";

const WITHDRAW_MS = 1500; // as long as its animation

const dataOf = (answer, name) => answer?.data?.findLast((each) => each.name === name)?.value;

const whyLeftOut = ({ name, why, message }) => word(`left_out_${why}`, name) ?? message;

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
    dataOf(answer, "files_left_out") && "files_left_out",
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
  #sources;
  #retry = null; // the wait that is being counted down, and when it ends
  #tick;

  /** `fileUrl(id)` makes files links, and `cards` has the HTML of the host's cards by their ids. */
  constructor(element, { fileUrl, cards = {} } = {}) {
    this.#element = element;
    loadMarkdown();
    const { readonly, owner } = element.dataset;
    const repaint = () => this.render(this.#state);
    this.#viewer = { mayWrite: readonly === undefined, owner, approvers: {}, cards, fileUrl, repaint };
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
    this.#renderOutput(outputOf(state.answer));
    this.#renderSources(state.answer?.sources);
    element.querySelector(":scope > .ub-working").hidden = !this.#awaitsModel(state);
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

  showCards(cards) {
    Object.assign(this.#viewer.cards, cards);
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
      files: dataOf(answer, "files_left_out")?.files?.map(whyLeftOut).join("\n"),
      stopped: answer?.stoppedBy ? word("stopped_by", nameOf(answer.stoppedBy)) : word("stopped"),
      retrying: this.#countDown(!isOver(state) && dataOf(answer, "retrying")),
    };
    showOnly(this.#element, "data-notice", ...noticesOf(state), answer?.summary && "summary");
    for (const slot of this.#element.querySelectorAll(":scope > [data-notice] [data-text]"))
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

  #renderSources(sources) {
    if (sources === this.#sources) return;
    const frame = this.#element.querySelector(":scope > .ub-sources");
    const list = frame.lastElementChild.cloneNode();
    for (const source of (this.#sources = sources) ?? []) list.append(sourceItem(source));
    frame.hidden = !list.firstChild;
    patch(frame.lastElementChild, list);
  }

  #awaitsModel(state) {
    const writing = ["text", "reasoning"].includes(state.answer?.parts.at(-1)?.type);
    return !writing && modelsTurn(state) && ["idle", "streaming"].includes(phaseOf(state));
  }

  #renderParts(state, recovered) {
    const { answer } = state;
    const parts = partsOf(answer);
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
        view = KINDS[each.type](this.#viewer);
        this.#parts.set(each.firstEventId, view);
        if (before) before.after(view.element);
        else this.#element.querySelector(".ub-parts").prepend(view.element);
      }
      const growing = each === answer.parts.at(-1) && Number(each.firstEventId) > Number(answer.settledEventId);
      caughtUp = view.update(each, { growing, answer }) && caughtUp;
      before = view.element;
    }
    return caughtUp;
  }
}
