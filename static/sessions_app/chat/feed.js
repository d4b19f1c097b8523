// One connection to the feed for all of a browser's tabs: a visible tab holds it and tells the others.

import { readStream, settings, urlOf } from "../live/server.js";
import { WhileVisible, backoffMs, pause, serverIsBack } from "../live/waiting.js";

const NAME = `unbroken-feed:${urlOf("feed")}:${settings.owner}`;
const PATIENCE_MS = 45_000; // django-eventstream sends a keep-alive every 20 s

export class Feed {
  #onChange;
  #tabs = new BroadcastChannel(NAME);
  #listening = new WhileVisible((signal) => this.#listen(signal));

  /** `onChange` gets the ids of the conversations that changed, or null if any may have. */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#tabs.onmessage = ({ data }) => this.#hear(data);
  }

  start() {
    this.#listening.start();
  }

  stop() {
    this.#listening.stop();
  }

  /** Tell every tab of a change that this one has made. */
  tell(conversationId, isNew = false) {
    this.#share({ ids: [conversationId], isNew });
  }

  #share(news) {
    this.#tabs.postMessage(news);
    this.#hear(news);
  }

  #hear({ ids, isNew, opened }) {
    // A guest's feed covers the conversations that they had when it opened.
    if (isNew && !settings.owner) this.start();
    if (opened) serverIsBack();
    if (!document.hidden) this.#onChange(ids);
  }

  async #listen(signal) {
    // Whatever changed while this tab was hidden or loading, it did not hear of.
    this.#onChange(null);
    try {
      await (navigator.locks?.request(NAME, { signal }, () => this.#read(signal)) ?? this.#read(signal));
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
      const outcome = await readStream(urlOf("feed"), { signal, patienceMs: PATIENCE_MS, onEvent }).catch(
        (error) => error,
      );
      if (outcome === 204) return;
      await pause(Math.max(outcome.retryAfterMs ?? 0, backoffMs(++failures)), signal);
    }
  }
}
