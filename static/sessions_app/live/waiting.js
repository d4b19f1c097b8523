// Pauses between attempts, and work that goes on only while the tab is in view.

const FIRST_BACKOFF_MS = 400;
const LONGEST_BACKOFF_MS = 8000;

export const backoffMs = (failures) =>
  Math.min(FIRST_BACKOFF_MS * 2 ** Math.max(failures - 1, 0), LONGEST_BACKOFF_MS) * (0.5 + Math.random() / 2);

/** Tell every pause that the server can be reached again. */
export const serverIsBack = () => dispatchEvent(new Event("unbroken:reachable"));

/** Wait, but no longer than until the signal aborts or, unless `firm`, the network or the server is back. */
export function pause(ms, signal, firm = false) {
  const over = AbortSignal.any([AbortSignal.timeout(Math.ceil(ms)), ...(signal ? [signal] : [])]);
  return new Promise((resolve) => {
    if (over.aborted) resolve();
    over.addEventListener("abort", resolve);
    if (!firm)
      for (const name of ["online", "unbroken:reachable"]) addEventListener(name, resolve, { signal: over });
  });
}

/** Runs `work(signal)` whenever the tab is visible: a browser has only six connections to a server over HTTP/1.1. */
export class WhileVisible {
  #work;
  #running = null;
  #restart = () => this.start();

  constructor(work) {
    this.#work = work;
  }

  /** Start, or start afresh. */
  start() {
    this.#running?.abort();
    document.addEventListener("visibilitychange", this.#restart);
    if (document.hidden) return;
    this.#running = new AbortController();
    this.#work(this.#running.signal);
  }

  stop() {
    this.#running?.abort();
    document.removeEventListener("visibilitychange", this.#restart);
  }
}

/** A `WhileVisible` that calls `work` every `ms`. */
export const repeatWhileVisible = (work, ms) =>
  new WhileVisible(async (signal) => {
    for (await pause(ms, signal); !signal.aborted; await pause(ms, signal)) await work();
  });
