// What the browser remembers for this user: drafts, unconfirmed messages and choices.

import { settings } from "../live/server.js";

const PREFIX = `unbroken:${settings.urls.chat}:${settings.owner}:`;

class Memory {
  #area;
  #unsaved = new Map(); // for when storage is full or forbidden

  constructor(area) {
    this.#area = area;
  }

  get(name) {
    try {
      return this.#unsaved.has(name)
        ? this.#unsaved.get(name)
        : JSON.parse(window[this.#area].getItem(PREFIX + name));
    } catch {
      return null;
    }
  }

  set(name, value) {
    try {
      window[this.#area].removeItem(PREFIX + name);
      if (value) window[this.#area].setItem(PREFIX + name, JSON.stringify(value));
      this.#unsaved.delete(name);
    } catch {
      this.#unsaved.set(name, value);
    }
  }

  clear() {
    for (const key of Object.keys(window[this.#area]))
      if (key.startsWith(PREFIX)) window[this.#area].removeItem(key);
  }
}

export const browserMemory = new Memory("localStorage");
export const tabMemory = new Memory("sessionStorage");
