// Where the open conversation is recorded, so that a reload returns to it.

import { settings, urlOf } from "../live/server.js";
import { tabMemory } from "../live/storage.js";

/** On Unbroken's own page: in the URL. */
export class UrlAddress {
  #siteTitle = document.title;

  constructor(onTravel) {
    addEventListener("popstate", () => onTravel(this.read()));
  }

  read() {
    const [before] = settings.urls.chat_conversation.split(settings.anyId);
    return {
      conversationId: location.pathname.startsWith(before)
        ? location.pathname.slice(before.length)
        : undefined,
      branch: new URLSearchParams(location.search).get("branch"),
    };
  }

  write({ conversationId, branch, title }, isVisit) {
    const url = conversationId
      ? urlOf("chat_conversation", conversationId) + (branch ? `?branch=${branch}` : "")
      : urlOf("chat");
    if (url !== location.pathname + location.search)
      history[isVisit ? "pushState" : "replaceState"](null, "", url);
    document.title = title ?? this.#siteTitle;
  }

  forgetTitle() {
    document.title = this.#siteTitle;
  }
}

/** On a host's page, whose URL and title are not ours: in the tab. */
export class TabAddress {
  #name;

  constructor(place) {
    this.#name = `open:${location.pathname}${place}`;
  }

  read() {
    return tabMemory.get(this.#name) ?? {};
  }

  write({ conversationId, branch }) {
    tabMemory.set(this.#name, { conversationId, branch });
  }

  forgetTitle() {}
}
