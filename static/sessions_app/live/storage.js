// What the browser remembers for this user: drafts, unconfirmed actions and choices.

import { settings } from "./server.js";

const SITE = `unbroken:${settings.urls.chat}:`;
const OWN = `${SITE}${settings.owner}:`;
const GUEST = `${SITE}null:`;

class Memory {
  #area;
  #unsaved = new Map(); // for when storage is full or forbidden

  constructor(area) {
    this.#area = area;
    if (settings.owner) this.#takeOver();
  }

  get(name) {
    try {
      return this.#unsaved.has(name)
        ? this.#unsaved.get(name)
        : JSON.parse(window[this.#area].getItem(OWN + name));
    } catch {
      return null;
    }
  }

  set(name, value) {
    try {
      window[this.#area].removeItem(OWN + name);
      if (value) window[this.#area].setItem(OWN + name, JSON.stringify(value));
      this.#unsaved.delete(name);
    } catch {
      this.#unsaved.set(name, value);
    }
  }

  /** Every value whose name begins with `start`. */
  all(start) {
    const saved = this.#keys(OWN + start).map((key) => key.slice(OWN.length));
    const unsaved = [...this.#unsaved.keys()].filter((name) => name.startsWith(start));
    return [...saved, ...unsaved].flatMap((name) => this.get(name) ?? []);
  }

  clear() {
    for (const key of this.#keys(OWN)) window[this.#area].removeItem(key);
    this.#unsaved.clear();
  }

  #keys(start) {
    try {
      return Object.keys(window[this.#area]).filter((key) => key.startsWith(start));
    } catch {
      return [];
    }
  }

  /** A user has signed in: what they typed as a guest is theirs, and what other users left here goes. */
  #takeOver() {
    for (const key of this.#keys(SITE).filter((each) => !each.startsWith(OWN))) {
      const [name, value] = [key.slice(GUEST.length), window[this.#area].getItem(key)];
      window[this.#area].removeItem(key);
      if (!key.startsWith(GUEST)) continue;
      if (name.startsWith("draft:")) this.set(name, joined(this.get(name), JSON.parse(value)));
      else if (/^(edit|file|open|stop):/.test(name)) this.set(name, JSON.parse(value));
    }
  }
}

export const newKey = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, 0)).join("");

export const joined = (...texts) => texts.filter(Boolean).join("\n");

export const browserMemory = new Memory("localStorage");
export const tabMemory = new Memory("sessionStorage");
