// A Stop is remembered until the server has it, so it outlives a bad link and a reload.

import { request, urlOf } from "./server.js";
import { browserMemory } from "./storage.js";
import { backoffMs, pause } from "./waiting.js";

const REPEAT_MS = 3000;

export const stopIsWanted = (sessionId) => Boolean(browserMemory.get(`stop:${sessionId}`));

/** Ask the server once to stop, and return the phase that it reports. */
export async function requestStop(sessionId) {
  const { phase } = JSON.parse(await request("DELETE", urlOf("session", sessionId)));
  browserMemory.set(`stop:${sessionId}`, null);
  return phase;
}

/** Ask until the answer has ended, or the server refuses. `onReply` gets each try's error, or nothing. */
export async function keepStopping(sessionId, onReply = () => {}) {
  browserMemory.set(`stop:${sessionId}`, sessionId);
  for (let failures = 0; ;) {
    try {
      const phase = await requestStop(sessionId);
      onReply();
      if (phase !== "cancelling") return;
      await pause(REPEAT_MS);
    } catch (error) {
      onReply(error);
      if (error.status === 401) return; // it is asked again after the sign-in
      if (error.passing === false) return browserMemory.set(`stop:${sessionId}`, null);
      await pause(error.retryAfterMs || backoffMs(++failures));
    }
  }
}

for (const sessionId of browserMemory.all("stop:")) keepStopping(sessionId);
