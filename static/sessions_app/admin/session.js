// A session's page in the admin site: renders its answer, and follows it while it is live.

import { AnswerView } from "../answer-view.js";
import { parseExactly, patch } from "../dom.js";
import { initialState } from "../reducer.js";
import { Player } from "./player.js";

const POLL_MS = 400;
const REFRESH_MS = 3000;
const RETRY_MS = 3000;
const PATIENCE_MS = 15_000; // a server that hangs is as much away as one that refuses

const page = document.querySelector("[data-session-page]");
const answer = page.querySelector("unbroken-answer");
const away = page.querySelector(".ua-away");
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const stateIn = (root) =>
  initialState(parseExactly(root.querySelector("unbroken-answer > script").textContent));

/** The reply's text, once the server gives one. If the session or the sign-in is gone, a reload says so. */
async function read(address) {
  for (;;) {
    try {
      const reply = await fetch(address, { redirect: "manual", signal: AbortSignal.timeout(PATIENCE_MS) });
      if (reply.ok) return await reply.text().finally(() => (away.hidden = true));
      if (reply.status < 500 && reply.status !== 429) {
        location.reload();
        return await new Promise(() => {});
      }
    } catch {
      // The server is away, and may be restarting.
    }
    away.hidden = false;
    await sleep(RETRY_MS);
  }
}

async function refresh() {
  const fresh = new DOMParser().parseFromString(await read(location.href), "text/html");
  for (const old of page.querySelectorAll("[data-refresh]")) {
    const replacement = fresh.querySelector(`[data-refresh="${old.dataset.refresh}"]`);
    if (replacement) patch(old, replacement);
  }
  page.toggleAttribute("data-live", Boolean(fresh.querySelector("[data-session-page][data-live]")));
  return fresh;
}

/** The session's phase, and all of its events after a cursor. The server sends them a page at a time. */
async function eventsAfter(cursor) {
  const pages = [];
  for (;;) {
    const { phase, events, more } = parseExactly(await read(`${page.dataset.events}?after=${cursor}`));
    pages.push(events);
    if (!more) return { phase, events: pages.flat() };
    cursor = events.at(-1).id;
  }
}

async function followEvents(view) {
  const player = new Player(page.querySelector(".ua-player"), (state) => view.renderSoon(state));
  let [shownPhase, refreshedAt] = [answer.dataset.phase, performance.now()];
  for (;;) {
    const { phase, events } = await eventsAfter(player.cursor);
    if (events.length) player.extend(events);
    if (!page.hasAttribute("data-live")) return;
    if (phase !== shownPhase || performance.now() - refreshedAt > REFRESH_MS) {
      await refresh();
      [shownPhase, refreshedAt] = [phase, performance.now()];
    }
    do await sleep(POLL_MS);
    while (document.hidden);
  }
}

/** For a viewer who may not read events. */
async function followSnapshots(view) {
  while (page.hasAttribute("data-live")) {
    await sleep(REFRESH_MS);
    view.render(stateIn(await refresh()));
  }
}

const view = new AnswerView(answer);
view.render(stateIn(page));
page.querySelector("[data-rendered]").hidden = false;
page.querySelector("[data-plain]").remove();
await (page.dataset.events ? followEvents(view) : followSnapshots(view));
