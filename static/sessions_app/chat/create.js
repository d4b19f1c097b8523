// Starting a session, at most once however often it is tried.

import { Refusal, request, urlOf } from "../live/server.js";
import { browserMemory } from "./storage.js";

const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/**
 * POST `body`. Until the server has answered, the attempt is remembered under `origin`, and the same
 * prompt from there repeats it exactly, even after a reload: the first may have arrived.
 */
export async function createSession(origin, body) {
  const name = `attempt:${origin}`;
  const earlier = browserMemory.get(name);
  const attempt = earlier?.body.prompt === body.prompt ? earlier : { key: newKey(), body };
  browserMemory.set(name, attempt);
  try {
    const created = JSON.parse(
      await request("POST", urlOf("sessions"), attempt.body, { "Idempotency-Key": attempt.key }),
    );
    browserMemory.set(name, null);
    return created;
  } catch (error) {
    // These come after the server has looked for the key, so no earlier attempt was stored.
    const ours = error instanceof Refusal && error.code !== "network";
    if (ours && [400, 404, 409, 422, 429].includes(error.status)) browserMemory.set(name, null);
    throw error;
  }
}
