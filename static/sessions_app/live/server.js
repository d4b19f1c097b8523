// Requests to the server: their addresses, their CSRF token, and what a failure means.

import { part } from "../dom.js";
import { createParser } from "../vendor/eventsource-parser/index.js";

const REQUEST_MS = 20_000;
const KEEPALIVE_CHARACTERS = 15_000; // browsers allow 64 KB in all to outlive a page

export const settings = JSON.parse(document.getElementById("ub-settings").textContent);

export const urlOf = (name, ...ids) =>
  settings.urls[name].replaceAll(settings.anyId, () => encodeURIComponent(ids.shift()));

/** The translated sentence for an error code or a phase, if there is one. */
export const word = (name) => part("words").querySelector(`[data-word~="${CSS.escape(name)}"]`)?.textContent;

/** The server said no, as opposed to the network failing. */
export class Refusal extends Error {
  constructor({ status, headers }, text) {
    let body = { code: status === 413 ? "too_large" : "network" }; // what a proxy's own page means
    if (headers.get("Content-Type")?.includes("json")) body = JSON.parse(text);
    super(word(body.code) ?? body.error);
    this.status = status;
    this.code = body.code;
    this.retryAfterMs = 1000 * Number(headers.get("Retry-After")) || 0;
  }

  /** Whether trying again later may succeed. */
  get passing() {
    return this.status === 408 || this.status === 429 || (this.status >= 500 && this.code !== "not_set_up");
  }
}

export const explain = (error) => (error instanceof Refusal ? error.message : word("network"));

export function csrfHeaders() {
  // The cookie is newer than the page if the user has signed in again in another tab.
  const { cookie, header, token } = settings.csrf;
  const current = document.cookie.split("; ").find((pair) => pair.startsWith(`${cookie}=`));
  return { [header]: current?.slice(cookie.length + 1) ?? token };
}

async function accepted(response) {
  if (!response.ok) throw new Refusal(response, await response.text());
  return response;
}

/** The text of the reply, or an error. */
export async function request(method, url, body, headers = {}) {
  const json = body && JSON.stringify(body);
  const response = await fetch(url, {
    method,
    body: json,
    headers: { ...csrfHeaders(), "Content-Type": "application/json", ...headers },
    keepalive: method !== "GET" && !(json?.length > KEEPALIVE_CHARACTERS),
    signal: AbortSignal.timeout(REQUEST_MS + (json?.length ?? 0) / 10),
  });
  return (await accepted(response)).text();
}

/** Read server-sent events until the stream ends, and return its status. Silence for `patienceMs` is an error. */
export async function readStream(url, { signal, patienceMs, onOpen, onEvent }) {
  const own = new AbortController();
  let watchdog;
  const heard = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => own.abort(), patienceMs);
  };
  try {
    heard();
    const response = await accepted(
      await fetch(url, { cache: "no-store", signal: AbortSignal.any([signal, own.signal]) }),
    );
    if (response.status === 204) return 204;
    // A captive portal or a sign-in proxy answers 200 with a page.
    if (!response.headers.get("Content-Type")?.startsWith("text/event-stream"))
      throw new TypeError("not a stream");
    onOpen?.();
    const parser = createParser({ onEvent });
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk; !(chunk = await reader.read()).done; heard()) parser.feed(chunk.value);
    return response.status;
  } finally {
    clearTimeout(watchdog);
    own.abort();
  }
}
