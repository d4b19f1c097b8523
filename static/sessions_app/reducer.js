// The page's state machine. It keeps the answer, the connection and the wish to cancel apart,
// and derives the phase from them. No I/O, no clock, no DOM.

import { EMPTY_ANSWER, fold, hasEnded } from "./fold.js";

const MOST_FAILURES = 5;

// `status` is "ok", "retrying" or "failed". A failed one has a `reason`: "connection", "signed_out",
// "gone", "refused" with the server's `message`, or "forgotten" once the page is not its user's any more.
const CONNECTED = Object.freeze({ status: "ok", failures: 0 });

/** The state of a snapshot, or of a session that has not begun. */
export const initialState = (snapshot = null) => ({
  answer: snapshot,
  connection: CONNECTED,
  cancelWanted: false,
  quiet: false, // no event has come for a long time
});

export const cursorOf = ({ answer }) => Number(answer?.lastEventId ?? 0);

export const isOver = ({ answer }) => Boolean(answer) && hasEnded(answer);

export function phaseOf(state) {
  const { answer, connection, cancelWanted } = state;
  if (isOver(state)) return answer.phase;
  if (connection.status === "failed") return "failed";
  if (cancelWanted || answer?.phase === "cancelling") return "cancelling";
  if (connection.status === "retrying") return "reconnecting";
  return answer?.phase ?? "idle";
}

function afterFault({ status, failures }, counts) {
  if (counts && failures + 1 >= MOST_FAILURES)
    return { status: "failed", failures: failures + 1, reason: "connection" };
  return status === "failed"
    ? { status, failures, reason: "connection" }
    : { status: "retrying", failures: failures + Number(counts) };
}

function afterRefusal({ failures }, { status, message }) {
  if ([409, 410, 429, 503].includes(status)) return { status: "retrying", failures };
  return {
    status: "failed",
    failures,
    reason: { 401: "signed_out", 404: "gone" }[status] ?? "refused",
    message,
  };
}

export function reduce(state, action) {
  if (action.type === "forget")
    return { ...initialState(), connection: { status: "failed", reason: "forgotten" }, forgotten: true };
  if (isOver(state) || state.forgotten) return state;
  const connected = (connection) => ({ ...state, connection });
  switch (action.type) {
    case "event": {
      const ahead = Number(action.event.id) - cursorOf(state);
      if (ahead < 1) return state;
      if (ahead > 1) return connected(afterFault(state.connection, true));
      const answer = fold(state.answer ?? EMPTY_ANSWER, action.event);
      return { ...state, answer, connection: CONNECTED, quiet: false };
    }
    case "snapshot": {
      const quiet = state.quiet && Number(action.snapshot.lastEventId) === cursorOf(state);
      return { ...state, answer: action.snapshot, connection: CONNECTED, quiet };
    }
    case "leave_queue": {
      const queued = state.answer?.phase === "queued";
      return {
        ...state,
        answer: queued ? { ...state.answer, phase: "streaming" } : state.answer,
        quiet: false,
      };
    }
    case "silence":
      return { ...state, quiet: true };
    case "open": // Not yet a success: a proxy may accept every connection and then drop it.
      return connected({ status: "ok", failures: state.connection.failures });
    case "ping":
      return connected(CONNECTED);
    case "fault":
      return connected(afterFault(state.connection, action.online));
    case "refused":
      return connected(afterRefusal(state.connection, action));
    case "resume":
      return connected({ status: "retrying", failures: 0 });
    case "stop":
      return { ...state, cancelWanted: true };
    case "stop_refused":
      return { ...state, cancelWanted: false };
    default:
      throw new TypeError(`Unknown action: ${action.type}`);
  }
}
