// Sends what a person decides on a tool's card or answers to a question.

import { onAction } from "../dom.js";
import { request, urlOf } from "./server.js";
import { tabMemory } from "./storage.js";
import { report } from "./trouble.js";

const sessionOf = (card) => card.closest("[data-session]").dataset.session;
const draftOf = (card) => `form:${sessionOf(card)}:${card.dataset.request ?? `call:${card.dataset.call}`}`;

/** While it is on its way, and once it has arrived, the card takes no other. Returns whether it arrived. */
async function submit(card, url, body) {
  const slot = card.querySelector("[data-trouble]");
  const setBusy = (busy) => {
    card.toggleAttribute("data-sent", busy);
    for (const button of card.querySelectorAll(".ub-decision button")) button.ariaDisabled = String(busy);
  };
  if (card.hasAttribute("data-sent")) return false;
  setBusy(true);
  report(slot, null);
  try {
    await request("POST", url, body);
    tabMemory.set(draftOf(card), null);
    return true;
  } catch (error) {
    report(slot, error);
    setBusy(false);
    return false;
  }
}

/** What is typed into a card, be it a reason or an answer, outlives a reload. */
function keepDraft(card) {
  const name = draftOf(card);
  const fields = [...card.querySelectorAll("input, select, textarea")];
  const stateOf = (field) => (field.type === "radio" ? "checked" : "value");
  tabMemory.get(name)?.forEach((saved, index) => {
    fields[index][stateOf(fields[index])] = saved;
    fields[index].dispatchEvent(new Event("input")); // for a field that checks its text
  });
  const save = () =>
    tabMemory.set(
      name,
      fields.map((field) => field[stateOf(field)]),
    );
  card.addEventListener("input", save);
}

/** Make the cards inside `root` work. Each is inside an element with `data-session`. */
export function handleDecisions(root, onDecided = () => {}) {
  const decide = (approved) => async (button) => {
    const card = button.closest("[data-call]");
    const reason = approved ? undefined : card.querySelector("[name=reason]").value.trim();
    const url = urlOf("approval", sessionOf(card), card.dataset.call);
    if (await submit(card, url, { approved, reason })) onDecided(card, approved);
  };
  onAction(root, { approve: decide(true), deny: decide(false) });
  root.addEventListener("unbroken:form", ({ target: card }) => keepDraft(card));
  root.addEventListener("unbroken:input", ({ target: card, detail: { value } }) =>
    submit(card, urlOf("input", sessionOf(card), card.dataset.request), { value }),
  );
}
