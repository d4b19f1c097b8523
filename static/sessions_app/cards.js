// The cards of a tool call and of a question. Each has an `element`, and an `update` for its part.

import { create, nameOf, part, setText, showOnly, word } from "./dom.js";

/** JSON for a person to read: text as it is, in a frame of its own so that it cannot pose as other fields. */
export function readable(value) {
  if (typeof value === "string" && value)
    return create("div", { className: "ub-string", dir: "auto" }, value);
  const nested = value && typeof value === "object" && !JSON.isRawJSON?.(value);
  const entries = nested ? Object.entries(value) : [];
  if (!entries.length) return create("code", {}, JSON.stringify(value));
  const list = create(Array.isArray(value) ? "ol" : "dl");
  for (const [name, each] of entries) {
    if (Array.isArray(value)) list.append(create("li", {}, readable(each)));
    else list.append(create("dt", {}, name), create("dd", {}, readable(each)));
  }
  return list;
}

/** If the focus is in a form that is about to be hidden, move it to `heir`. */
function passFocus(card, heir) {
  if (card.querySelector(".ub-decision").contains(document.activeElement))
    heir.focus({ preventScroll: true });
}

/**
 * `viewer.mayWrite` and `viewer.owner` say whether the reader decides, or who does instead.
 * Where a call needs a permission, `viewer.approvers[permission]` has its `label` and `mayDecide`.
 */
export function toolCard(viewer) {
  const element = part("tool");
  const find = (selector) => element.querySelector(selector);
  let [shown, approver] = [];
  return {
    element,
    update(call, { answer } = {}) {
      setText(find(".ub-progress"), call.status === "running" ? progressOf(answer, call) : "");
      if (call === shown && approver === viewer.approvers[call.approver]) return true;
      approver = viewer.approvers[call.approver];
      const waits = call.status === "awaiting_approval";
      if (!shown) find(".ub-tool-input").append(readable(call.input));
      // It stays open after the decision: closing would pull the next card's buttons under the pointer.
      const opens = waits && shown?.status !== call.status;
      if (opens) find("details").open = true;
      if (!waits) passFocus(element, find("summary"));
      shown = call;
      const status = call.undecided ? "undecided" : call.status;
      const decider = (call.approver ? approver?.mayDecide : viewer.mayWrite) ? "reader" : "other";
      Object.assign(element.dataset, { call: call.toolCallId, status });
      element.toggleAttribute("data-front-end", Boolean(call.frontEnd));
      showOnly(element, "data-when", status, call.output !== null && "answered", waits && decider);
      setText(find(".ub-tool-name"), call.name);
      setText(find(".ub-tool-output"), call.output ?? "");
      setText(find(".ub-waits-for"), waitsFor(viewer, call.approver && (approver?.label ?? call.approver)));
      const verdict = call.status === "denied" ? "denied_by" : "approved_by";
      setText(find(".ub-decided-by"), call.decidedBy ? word(verdict, nameOf(call.decidedBy)) : "");
      if (opens) element.dispatchEvent(new Event("unbroken:form", { bubbles: true }));
      return true;
    },
  };
}

const progressOf = ({ data }, { toolCallId }) =>
  data.find(({ dataId }) => dataId === `progress:${toolCallId}`)?.value.text ?? "";

const waitsFor = ({ owner }, permission) =>
  permission ? word("waits_for_permission", permission) : word(owner ? "waits_for" : "waits", nameOf(owner));

export function questionCard(viewer) {
  const element = part("question");
  const find = (selector) => element.querySelector(selector);
  let shown;
  return {
    element,
    update(request) {
      if (request === shown) return true;
      const waits = request.status === "awaiting_input";
      if (waits && !shown && viewer.mayWrite)
        import("./question-form.js").then(
          ({ drawForm }) => drawForm(element, request),
          () => setText(find("[data-trouble]"), word("out_of_date")),
        );
      if (!waits) passFocus(element, element);
      shown = request;
      Object.assign(element.dataset, { request: request.requestId, status: request.status });
      showOnly(element, "data-when", request.status, waits && (viewer.mayWrite ? "reader" : "other"));
      setText(find(".ub-question"), request.question);
      setText(find(".ub-waits-for"), waitsFor(viewer));
      setText(
        find(".ub-decided-by"),
        request.decidedBy ? word("answered_by", nameOf(request.decidedBy)) : "",
      );
      if (request.status === "answered") find(".ub-value").replaceChildren(readable(request.value ?? null));
      return true;
    },
  };
}
