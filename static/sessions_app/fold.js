// From a log to its answer, as protocol/fold.py does it. Pure: an answer is never changed in place.

export const EMPTY_ANSWER = Object.freeze({
  phase: "streaming",
  lastEventId: "0",
  settledEventId: "0",
  parts: [],
  finishReason: null,
  usage: null,
  error: null,
  recoveries: 0,
  omittedTurns: 0,
});

export const hasEnded = ({ phase }) => ["completed", "cancelled", "failed"].includes(phase);

const unsettled = (answer, part) => Number(part.firstEventId) > Number(answer.settledEventId);

function grow(answer, type, { id, delta }) {
  const last = answer.parts.at(-1);
  return last?.type === type && unsettled(answer, last)
    ? answer.parts.with(-1, { ...last, text: last.text + delta })
    : [...answer.parts, { type, firstEventId: id, text: delta }];
}

function changeCall({ parts }, { id, toolCallId, name, input }, change) {
  const index = parts.findIndex((part) => part.toolCallId === toolCallId);
  return index < 0
    ? [...parts, { type: "tool", firstEventId: id, toolCallId, name, input, output: null, ...change }]
    : parts.with(index, { ...parts[index], ...change });
}

// What each event that is not a delta changes, or null if its type is unknown.
function changesOf(answer, event) {
  const usage = event.usage ?? null;
  switch (event.type) {
    case "start":
      return {};
    case "tool_approval":
      return { parts: changeCall(answer, event, { status: "awaiting_approval" }) };
    case "tool_start":
      return { parts: changeCall(answer, event, { status: "running" }) };
    case "tool_result":
      return { parts: changeCall(answer, event, { status: event.status, output: event.output }) };
    case "recovered":
      return {
        parts: answer.parts.filter((part) => !unsettled(answer, part)),
        recoveries: answer.recoveries + 1,
      };
    case "history_trimmed":
      return { omittedTurns: event.turns };
    case "done":
      return { phase: "completed", finishReason: event.finishReason, usage };
    case "cancelled":
      return { phase: "cancelled", usage };
    case "error":
      return { phase: "failed", error: { message: event.message, code: event.code }, usage };
    default:
      return null;
  }
}

function livePhase({ phase, parts }) {
  if (phase === "cancelling") return phase;
  const some = (status) => parts.some((part) => part.status === status);
  return some("awaiting_approval") && !some("running") ? "waiting" : "streaming";
}

/** The answer after its next event. */
export function fold(answer, event) {
  const next = { ...answer, lastEventId: event.id };
  if (event.type === "text_delta") next.parts = grow(answer, "text", event);
  else if (event.type === "reasoning_delta") next.parts = grow(answer, "reasoning", event);
  else {
    const changes = changesOf(answer, event);
    if (changes) Object.assign(next, changes, { settledEventId: event.id });
    if (!hasEnded(next)) next.phase = livePhase(next);
  }
  return next;
}
