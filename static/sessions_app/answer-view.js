// Shows a reducer state in an answer's shell. It makes no request, so the admin's replay uses it too.

import { copy, onAction, part, setText, showOnly } from "./dom.js";
import { GrowingMarkdown } from "./markdown/growing.js";
import { isOver, phaseOf } from "./reducer.js";

const WITHDRAW_MS = 1500; // as long as its animation

function textPart() {
  const element = part("text");
  const markdown = new GrowingMarkdown(element);
  return { element, update: ({ text }, growing) => markdown.update(text, !growing) };
}

function reasoningPart(repaint) {
  const element = part("reasoning");
  const markdown = new GrowingMarkdown(element.querySelector(".ub-markdown"));
  element.addEventListener("toggle", repaint);
  return {
    element,
    update({ text }, growing) {
      showOnly(element, "data-when", growing ? "growing" : "whole");
      return !element.open || markdown.update(text, !growing);
    },
  };
}

function toolPart() {
  const element = part("tool");
  const details = element.querySelector("details");
  let shown;
  return {
    element,
    update(call) {
      if (call === shown) return true;
      if (call.status !== shown?.status) {
        if ([call.status, shown?.status].includes("awaiting_approval"))
          details.open = call.status === "awaiting_approval";
        if (element.querySelector(".ub-decision").contains(document.activeElement))
          details.firstElementChild.focus();
      }
      shown = call;
      Object.assign(element.dataset, { call: call.toolCallId, status: call.status });
      showOnly(element, "data-when", call.status, call.output !== null && "answered");
      setText(element.querySelector(".ub-tool-name"), call.name);
      setText(element.querySelector(".ub-tool-input"), JSON.stringify(call.input, null, 2));
      setText(element.querySelector(".ub-tool-output"), call.output ?? "");
      return true;
    },
  };
}

const PARTS = { text: textPart, reasoning: reasoningPart, tool: toolPart };

function noticesOf(state) {
  const { answer, connection } = state;
  const phase = phaseOf(state);
  const always = [answer?.omittedTurns && "trimmed", answer?.recoveries && "recovered"];
  if (isOver(state)) return [...always, phase, answer.finishReason];
  if (phase === "failed") return [...always, connection.reason];
  return [...always, phase];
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

  constructor(element) {
    this.#element = element;
    onAction(element, { "copy-code": (button) => copy(button, codeOf(button.closest(".ub-code"))) });
  }

  /** Show a state now. It may be any state, also an earlier one. */
  render(state) {
    const began = performance.now();
    const recovered = state.answer?.recoveries > this.#state?.answer?.recoveries;
    const { answer, connection } = (this.#state = state);
    const element = this.#element;
    const caughtUp = this.#renderParts(state, recovered);
    element.dataset.phase = phaseOf(state);
    showOnly(element, "data-notice", ...noticesOf(state));
    setText(element.querySelector(".ub-omitted"), String(answer?.omittedTurns ?? ""));
    setText(element.querySelector(".ub-failure"), answer?.error?.message ?? "");
    setText(element.querySelector(".ub-refusal"), connection.message ?? "");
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

  #awaitsModel(state) {
    const parts = state.answer?.parts ?? [];
    const quiet =
      !parts.length || (parts.at(-1).type === "tool" && parts.every((each) => each.output !== null));
    return quiet && ["idle", "streaming"].includes(phaseOf(state));
  }

  #renderParts(state, recovered) {
    const parts = state.answer?.parts ?? [];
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
        view = PARTS[each.type](() => this.render(this.#state));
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
