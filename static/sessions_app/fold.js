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
  summary: null,
  resumptions: 0,
  answeredBy: null,
  output: null,
  sources: [],
  data: [],
  outputFiles: [],
  stoppedBy: null,
  takenBack: false,
});

export const hasEnded = ({ phase }) => ["completed", "cancelled", "failed"].includes(phase);

const saidAfter = (part, eventId) =>
  ["text", "reasoning"].includes(part.type) && Number(part.firstEventId) > Number(eventId);

// The server leaves out a field that is empty or false.
const given = (fields) => Object.fromEntries(Object.entries(fields).filter(([, value]) => value));

function grow(answer, type, { id, delta }) {
  const last = answer.parts.at(-1);
  return last?.type === type && saidAfter(last, answer.settledEventId)
    ? answer.parts.with(-1, { ...last, text: last.text + delta })
    : [...answer.parts, { type, firstEventId: id, text: delta }];
}

// Changes the item that has the same value for `key`, or adds `fresh` with the change.
function upsert(items, key, fresh, change) {
  const index = items.findIndex((item) => item[key] === fresh[key]);
  return index < 0 ? [...items, { ...fresh, ...change }] : items.with(index, { ...items[index], ...change });
}

function changeCall({ parts }, { id, toolCallId, name, input, approver, ...more }, change) {
  const { frontEnd, decidedBy, undecided, sourceIds } = more;
  const fresh = { type: "tool", firstEventId: id, toolCallId, name, input, output: null };
  const extras = given({ approver, frontEnd, decidedBy, undecided, sourceIds });
  return { parts: upsert(parts, "toolCallId", fresh, { ...change, ...extras }) };
}

function changeQuestion({ parts }, { id, requestId, question, schema, value = null, decidedBy }, status) {
  const fresh = { type: "input", firstEventId: id, requestId, question, schema };
  return { parts: upsert(parts, "requestId", fresh, { status, value, ...given({ decidedBy }) }) };
}

// For each kind of item: the answer's list of them, and the field that tells one from another.
const ITEM_KINDS = new Map([
  ["source", ["sources", "sourceId"]],
  ["data", ["data", "dataId"]],
  ["file", ["outputFiles", "fileId"]],
]);

// An item has the fields of its latest event, at the place of its first.
function keepItem(answer, { id, type, ...fields }) {
  const [list, key] = ITEM_KINDS.get(type);
  const items = answer[list];
  const index = items.findIndex((item) => item[key] === fields[key]);
  const kept = fields.value === null ? [] : [{ firstEventId: items[index]?.firstEventId ?? id, ...fields }];
  return { [list]: index < 0 ? [...items, ...kept] : items.toSpliced(index, 1, ...kept) };
}

// What a delta or an aside changes. These leave a growing text open; for any other event it is null.
function changesWithinText(answer, event) {
  switch (event.type) {
    case "text_delta":
      return { parts: grow(answer, "text", event) };
    case "reasoning_delta":
      return { parts: grow(answer, "reasoning", event) };
    case "resumed":
      return { resumptions: answer.resumptions + 1 };
    case "fallback":
      return { answeredBy: event.model };
    default:
      return ITEM_KINDS.has(event.type) ? keepItem(answer, event) : null;
  }
}

// What any other event changes: nothing, if its type is unknown.
function changesOf(answer, event) {
  const usage = event.usage ?? null;
  switch (event.type) {
    case "tool_approval":
      return changeCall(answer, event, { status: "awaiting_approval" });
    case "tool_start":
      return changeCall(answer, event, { status: "running" });
    case "tool_result":
      return changeCall(answer, event, { status: event.status, output: event.output });
    case "input_request":
      return changeQuestion(answer, event, "awaiting_input");
    case "input_result":
      return changeQuestion(answer, event, event.status);
    case "output":
      return { output: event.value };
    case "recovered":
      return {
        parts: answer.parts.filter((part) => !saidAfter(part, event.keep)),
        recoveries: answer.recoveries + 1,
      };
    case "history_trimmed":
      return { omittedTurns: event.turns, summary: event.summary ?? null };
    case "done":
      return { phase: "completed", finishReason: event.finishReason, usage };
    case "cancelled":
      return { phase: "cancelled", usage, stoppedBy: event.by ?? null, takenBack: event.takenBack ?? false };
    case "error":
      return { phase: "failed", error: { message: event.message, code: event.code }, usage };
    default:
      return {};
  }
}

function livePhase({ phase, parts }) {
  if (phase === "cancelling") return phase;
  const some = (status) => parts.some((part) => part.status === status);
  return (some("awaiting_approval") || some("awaiting_input")) && !some("running") ? "waiting" : "streaming";
}

/** The answer after its next event. */
export function fold(answer, event) {
  const next = { ...answer, lastEventId: event.id };
  const withinText = changesWithinText(answer, event);
  if (withinText) return { ...next, ...withinText, ...(next.phase === "queued" && { phase: "streaming" }) };
  Object.assign(next, changesOf(answer, event), { settledEventId: event.id });
  if (!hasEnded(next)) next.phase = livePhase(next);
  return next;
}
