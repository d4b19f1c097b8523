// One connection to the feed for all of a browser's tabs: a visible tab holds it and tells the others.

import { heardOfSignOut } from "../live/caller.js";
import { readStream, settings, urlOf } from "../live/server.js";
import { WhileVisible, backoffMs, pause, serverIsBack } from "../live/waiting.js";

const NAME = `unbroken-feed:${urlOf("feed")}:${settings.caller}`;
const PATIENCE_MS = 45_000; // django-eventstream sends a keep-alive every 20 s

export class Feed {
  #onChange;
  #url = urlOf("feed");
  #started = false;
  #tabs = new BroadcastChannel(NAME);
  #listening = new WhileVisible((signal) => this.#listen(signal));

  /** `onChange` gets the ids of the conversations that changed, or null if any may have. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#tabs.onmessage = ({ data }) => this.#hear(data);
  }

  start() {
    this.#started = true;
    this.#listening.start();
  }

  stop() {
    this.#started = false;
    this.#listening.stop();
  }

  /** Besides the user's own conversations, hear of this one that is someone else's, if any. */
  include(conversationId) {
    const url = urlOf("feed") + (conversationId ? `?also=${conversationId}` : "");
    if (url === this.#url) return;
    this.#url = url;
    if (this.#started) this.start();
  }

  /** Tell every tab of a change that this one has made. */
  tell(conversationId, isNew = false) {
    this.#share({ ids: [conversationId], isNew });
  }

  #share(news) {
    this.#tabs.postMessage(news);
    this.#hear(news);
  }

  #hear({ ids, isNew, opened, signedOut }) {
    if (signedOut) return heardOfSignOut();
    if (!this.#started) return;
    // A guest has no feed until their first conversation.
    if (isNew && !settings.owner) this.start();
    if (opened) serverIsBack();
    if (!document.hidden) this.#onChange(ids);
  }

  async #listen(signal) {
    // Whatever changed while this tab was hidden or loading, it did not hear of.
    this.#onChange(null);
    const read = () => this.#read(signal);
    try {
      await (navigator.locks?.request(NAME + this.#url, { signal }, read) ?? read());
    } catch (error) {
      if (!signal.aborted) throw error;
    }
  }

  async #read(signal) {
    let failures = 0;
    const onEvent = ({ event, data }) => {
      if (event === "stream-open") return this.#share({ ids: null, opened: true });
      failures = 0;
      if (event === "changed") this.#share(JSON.parse(data));
    };
    while (!signal.aborted) {
      const outcome = await readStream(this.#url, { signal, patienceMs: PATIENCE_MS, onEvent }).catch(
        (error) => error,
      );
      if (outcome === 204 || outcome.status === 404) return this.#onChange(null);
      await pause(Math.max(outcome.retryAfterMs ?? 0, backoffMs(++failures)), signal);
    }
  }
}
