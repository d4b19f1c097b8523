// Messages on their way to the server. Each starts at most one session, however often it is tried.

import { request, urlOf } from "../live/server.js";
import { keepStopping } from "../live/stops.js";
import { browserMemory, newKey, tabMemory } from "../live/storage.js";
import { discardFiles } from "./attachments.js";

const FRESH_MS = 120_000; // after this, a message that a closed page left behind is not sent unasked
// These come after the server has looked for the key, so no earlier attempt was stored.
const NOT_STORED = [400, 404, 409, 422, 429];

/** Forget the edit of this turn. */
export function discardEdit(turnId) {
  tabMemory.set(`edit:${turnId}`, null);
  discardFiles(tabMemory, `edit:${turnId}`);
}

export class Message {
  #record;

  /**
   * `origin` is where it was written: a draft's name, or the turn that it replaces.
   * From here on it is remembered, until the server has it or the user has been told that it failed.
   */
  constructor(record) {
    this.#record = { id: newKey(), at: Date.now(), ...record };
    this.#save();
  }

  /** The messages of this place that were on their way when a page closed, oldest first. */
  static leftBehind(place) {
    const records = browserMemory.all("sending:").filter((each) => each.place === place);
    return records.sort((a, b) => a.at - b.at).map((record) => new Message(record));
  }

  get prompt() {
    return this.#record.prompt;
  }

  get files() {
    return this.#record.files ?? [];
  }

  get origin() {
    return this.#record.origin;
  }

  #save(changes) {
    browserMemory.set(`sending:${this.#record.id}`, Object.assign(this.#record, changes));
  }

  /** Stop remembering it. Returns false if another tab has dealt with it already. */
  close() {
    const name = `sending:${this.#record.id}`;
    const open = Boolean(browserMemory.get(name));
    browserMemory.set(name, null);
    return open;
  }

  /** Stop was pressed before the session's id was known. */
  wantStop() {
    if (browserMemory.get(`sending:${this.#record.id}`)) this.#save({ stop: true });
  }

  /**
   * POST `body`. If the last attempt from this origin got no reply, it may have arrived. So it is repeated
   * exactly, unless the user has changed the text, the files, the model or the branch. `parents` are the parents
   * that still count as the same branch.
   */
  send(body, parents) {
    const earlier = browserMemory.get(`attempt:${this.origin}`);
    const same =
      ["prompt", "model", "assistant", "continues"].every((name) => earlier?.body[name] === body[name]) &&
      String(earlier.body.files) === String(body.files) &&
      parents.includes(earlier.body.parentId);
    this.#save({ attempt: same ? earlier : { key: newKey(), body } });
    return this.#post();
  }

  /** Finish what a closed page began. Returns null if it is too late for that. */
  async resend() {
    const { attempt, at, stop } = this.#record;
    if (!attempt || (!stop && Date.now() - at > FRESH_MS)) return null;
    const created = await this.#post();
    if (stop) keepStopping(created.id);
    return created;
  }

  async #post() {
    const { attempt } = this.#record;
    const name = `attempt:${this.origin}`;
    browserMemory.set(name, attempt);
    try {
      const reply = await request("POST", urlOf("sessions"), attempt.body, {
        "Idempotency-Key": attempt.key,
      });
      const created = JSON.parse(reply);
      browserMemory.set(name, null);
      discardEdit(this.origin);
      this.close();
      return created;
    } catch (error) {
      if (NOT_STORED.includes(error.status) && error.message) browserMemory.set(name, null);
      // A browser fails the requests of a page that it is leaving, though it goes on sending them.
      if (leaving) await new Promise((resolve) => addEventListener("pageshow", resolve));
      throw error;
    }
  }
}

let leaving = false;
addEventListener("pagehide", () => (leaving = true));
addEventListener("pageshow", () => (leaving = false));
