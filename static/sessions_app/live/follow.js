// Keeps a reducer fed from the server until its answer ends.

import { parseExactly } from "../dom.js";
import { cursorOf, isOver } from "../reducer.js";
import { Refusal, readStream, request, settings, urlOf } from "./server.js";
import { explain } from "./trouble.js";
import { backoffMs, pause } from "./waiting.js";

// Of a browser's six connections, one is the feed's and one must stay free for Stop.
const STREAM_SLOTS = 4;
const POLL_MS = 1000;
const PROBE_MS = 5000;
const multiplexed = /^h[23]/.test(performance.getEntriesByType("navigation")[0]?.nextHopProtocol);

/** Do the work in one of the slots that all tabs share. Returns false if none is free. */
async function inSlot(work) {
  if (multiplexed || !navigator.locks) return work().then(() => true);
  for (let slot = 0; slot < STREAM_SLOTS; slot++) {
    const attempt = (lock) => lock && work().then(() => true);
    if (await navigator.locks.request(`unbroken-stream-${slot}`, { ifAvailable: true }, attempt)) return true;
  }
  return false;
}

async function loadSnapshot(answer, signal) {
  const snapshot = parseExactly(await request("GET", urlOf("session", answer.sessionId)));
  if (!signal.aborted) answer.dispatch({ type: "snapshot", snapshot });
}

async function readLog(answer, signal) {
  const status = await readStream(`${urlOf("stream", answer.sessionId)}?after=${cursorOf(answer.state)}`, {
    signal,
    patienceMs: 2000 * settings.pingSeconds + 3000,
    onOpen: () => answer.dispatch({ type: "open" }),
    onEvent({ event, data }) {
      if (event === "ping") answer.dispatch({ type: "ping" });
      if (event !== "ai") return;
      answer.dispatch({ type: "event", event: parseExactly(data) });
      if (answer.state.connection.status !== "ok") throw new Gap();
    },
  });
  if (status === 204) await loadSnapshot(answer, signal);
  else if (!isOver(answer.state)) throw new TypeError("the stream ended before the answer");
}

class Gap extends Error {}

/** Tell the reducer what went wrong, if it does not know. */
function report(answer, error) {
  if (error instanceof Gap) return;
  const refused = error instanceof Refusal && (!error.passing || error.retryAfterMs);
  answer.dispatch(
    refused
      ? { type: "refused", status: error.status, message: explain(error) }
      : { type: "fault", online: navigator.onLine },
  );
}

/** `answer` has a `sessionId`, a reducer's `state`, and `dispatch`. */
export async function follow(answer, signal) {
  let stale = false;
  let attempts = 0;
  while (!signal.aborted && !isOver(answer.state)) {
    const cursor = cursorOf(answer.state);
    try {
      if (stale || !(await inSlot(() => readLog(answer, signal)))) {
        await loadSnapshot(answer, signal);
        stale = false;
        await pause(POLL_MS, signal);
      }
    } catch (error) {
      if (signal.aborted) return;
      report(answer, error);
      const { status, reason, failures } = answer.state.connection;
      if (reason === "gone") return;
      stale ||= [409, 410].includes(error.status);
      // Offline, failures do not count, but the pauses should still grow.
      attempts = cursorOf(answer.state) > cursor || navigator.onLine ? failures : attempts + 1;
      if (error.retryAfterMs) await pause(error.retryAfterMs + backoffMs(1), signal, true);
      else await pause(status === "failed" ? PROBE_MS : backoffMs(attempts), signal);
    }
  }
}
