// Requests to the server: their addresses, whom they are for, and their CSRF token.

import { createParser } from "../vendor/eventsource-parser/parse.js";

const REQUEST_MS = 20_000;
const KEEPALIVE_CHARACTERS = 15_000; // browsers allow 64 KB in all to outlive a page

export const settings = JSON.parse(document.getElementById("ub-settings").textContent);

export const urlOf = (name, ...ids) =>
  settings.urls[name].replaceAll(settings.anyId, () => encodeURIComponent(ids.shift()));

/** The server said no, as opposed to the network failing. */
export class Refusal extends Error {
  constructor(status, code, message, retryAfterSeconds) {
    super(message);
    Object.assign(this, { status, code, retryAfterMs: 1000 * Number(retryAfterSeconds) || 0 });
  }

  static async of(response) {
    const { status, headers, type } = response;
    // None of our addresses redirects, so the host's middleware or a proxy wants a sign-in.
    if (type === "opaqueredirect") return new Refusal(401, "redirected");
    const { code, error, sharedBy } = await response.json().catch(() => ({}));
    const refusal = new Refusal(status, code ?? `status_${status}`, error, headers.get("Retry-After"));
    return Object.assign(refusal, { sharedBy });
  }

  /** Whether trying again later may succeed. */
  get passing() {
    return this.status === 408 || this.status === 429 || (this.status >= 500 && this.code !== "not_set_up");
  }
}

let csrfToken = settings.csrf.token;

/** Ask whether this page's user is still the browser's, and return a CSRF token that is valid now. */
export async function confirmCaller() {
  return (csrfToken = JSON.parse(await request("GET", urlOf("chat_caller"))).csrfToken);
}

/** Every request goes through here. It returns a response that succeeded, or throws. */
export async function ask(url, { send = fetch, ...options }, mayRetry = true) {
  const headers = { "Unbroken-For": settings.caller, [settings.csrf.header]: csrfToken, ...options.headers };
  const response = await send(url, { ...options, headers, redirect: "manual" });
  if (response.ok) return response;
  const refusal = await Refusal.of(response);
  // Signing in again, in any tab, replaces the token.
  if (refusal.code === "csrf" && mayRetry) return confirmCaller().then(() => ask(url, { send, ...options }, false));
  if (["unauthenticated", "other_caller"].includes(refusal.code))
    dispatchEvent(new CustomEvent("unbroken:wrong-caller", { detail: refusal }));
  throw refusal;
}

/** The text of the reply, or an error. */
export async function request(method, url, body, headers = {}) {
  const json = body && JSON.stringify(body);
  const response = await ask(url, {
    method,
    body: json,
    headers: { "Content-Type": "application/json", ...headers },
    keepalive: method !== "GET" && !(json?.length > KEEPALIVE_CHARACTERS),
    signal: AbortSignal.timeout(REQUEST_MS + (json?.length ?? 0) / 10),
  });
  return response.text();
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
    const response = await ask(url, { cache: "no-store", signal: AbortSignal.any([signal, own.signal]) });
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
