// Each kind of part that an answer shows, in one table. A kind makes an `element`, and an
// `update(part, {growing, answer})` that returns whether it has caught up.

import { questionCard, toolCard } from "./cards.js";
import { part, setText, showOnly } from "./dom.js";
import { fileTile } from "./files.js";
import { proseIn } from "./prose.js";

function textPart({ repaint }) {
  const element = part("text");
  const show = proseIn(element, repaint);
  return { element, update: ({ text }, { growing, answer }) => show(text, !growing, answer.sources) };
}

function reasoningPart({ repaint }) {
  const element = part("reasoning");
  const show = proseIn(element.querySelector(".ub-markdown"), repaint);
  element.addEventListener("toggle", repaint);
  return {
    element,
    update({ text }, { growing }) {
      showOnly(element, "data-when", growing ? "growing" : "whole");
      return !element.open || show(text, !growing);
    },
  };
}

/** The host's own card. Its HTML is only ever the server's; until that has come, its text stands in. */
function hostsCard({ cards }) {
  const element = part("hosts-card");
  let shown;
  return {
    element,
    update({ dataId, value }, { answer }) {
      const html = cards[dataId];
      if (element.classList.toggle("ub-plain", html === undefined))
        setText(element, value.text || (callOf(answer, value.toolCallId)?.output ?? ""));
      else if (html !== shown) element.innerHTML = shown = html;
      return true;
    },
  };
}

function filePart({ fileUrl }) {
  const element = part("files");
  return {
    element,
    update(file) {
      if (!element.firstChild) element.append(fileTile(file, fileUrl?.(file.fileId)));
      return true;
    },
  };
}

export const KINDS = {
  text: textPart,
  reasoning: reasoningPart,
  tool: toolCard,
  input: questionCard,
  card: hostsCard,
  file: filePart,
};

const callOf = ({ parts }, id) => id && parts.find((each) => each.toolCallId === id);

export const cardsOf = (answer) => answer?.data?.filter(({ dataId }) => dataId.startsWith("card:")) ?? [];

// An answer without words of its own also says its output as text, for clients that know only text.
// So that it is shown once, a string stays as that text, and anything else as the output.

function spellsOutput({ type, text }, { output }) {
  if (type !== "text" || output === null || typeof output === "string") return false;
  try {
    return JSON.stringify(JSON.parse(text)) === JSON.stringify(output);
  } catch {
    return false;
  }
}

export function outputOf(answer) {
  const output = answer?.output ?? null;
  const said = output !== null && answer.parts.some(({ type, text }) => type === "text" && text === output);
  return said ? null : output;
}

/** What is shown, in order. A card or a file follows the call that gave it. */
export function partsOf(answer) {
  // A newer server may send kinds of part that this page does not know.
  const known = (answer?.parts ?? []).filter((each) => Object.hasOwn(KINDS, each.type));
  const parts = known.filter((each) => !spellsOutput(each, answer));
  const items = [
    ...cardsOf(answer).map((card) => ({ ...card, type: "card", toolCallId: card.value.toolCallId })),
    ...(answer?.outputFiles ?? []).map((file) => ({ ...file, type: "file" })),
  ];
  if (!items.length) return parts;
  const placeOf = (each) => (callOf(answer, each.toolCallId) || each).firstEventId;
  return [...parts, ...items]
    .map((each) => [placeOf(each), each])
    .sort(([here, a], [there, b]) => here - there || a.firstEventId - b.firstEventId)
    .map(([, each]) => each);
}
