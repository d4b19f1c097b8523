// A page is for one user. The server checks that on each request, and here all tabs hear when it ends.

import { Refusal, confirmCaller, settings, urlOf } from "./server.js";
import { browserMemory, tabMemory } from "./storage.js";

const SIGN_OUT_CHECKS_MS = [200, 2000]; // Django announces a sign-out before it ends the sign-in
const SIGN_OUT_MS = 10_000;

const tabs = new BroadcastChannel(`unbroken-caller:${urlOf("chat")}`);
let gone = false;
let signOutHeardAt = 0;

/**
 * Call back with `(refusal, signedOut)` when the page's user is no longer the browser's, and at each change
 * after that. `signedOut` says that they chose to leave; otherwise their sign-in may only have run out.
 */
export function onCallerGone(callback, signal) {
  addEventListener("unbroken:caller-gone", ({ detail }) => callback(...detail), { signal });
}

function leave(refusal, signedOut) {
  if (!gone || signedOut) tabs.postMessage({ caller: settings.caller, gone: true, signedOut });
  forget(refusal, signedOut);
}

function forget(refusal, signedOut) {
  gone = true;
  if (signedOut) for (const memory of [browserMemory, tabMemory]) memory.clear();
  dispatchEvent(new CustomEvent("unbroken:caller-gone", { detail: [refusal, signedOut] }));
}

/** A refusal reaches `leave`, as that of any request does. */
const stillHere = () => confirmCaller().catch(() => false);

async function checkCaller() {
  const same = await stillHere();
  // They are back, but the page has thrown away what it showed.
  if (same && gone) forget(new Refusal(401, "out_of_date"), false);
}

/** The user is signing out of some browser. If this one is refused in the next moments, it was this one. */
export function heardOfSignOut() {
  signOutHeardAt = Date.now();
  for (const ms of SIGN_OUT_CHECKS_MS) setTimeout(stillHere, ms);
}

const SIGNED_OUT = new Refusal(401, "unauthenticated");

export const signOutEverywhere = () => leave(SIGNED_OUT, true);

addEventListener("unbroken:wrong-caller", ({ detail }) =>
  leave(detail, !gone && Date.now() - signOutHeardAt < SIGN_OUT_MS),
);
// The user may have signed out on a page without these scripts, such as the admin site's.
addEventListener("focus", checkCaller);
tabs.onmessage = ({ data }) => {
  const same = data.caller === settings.caller;
  if (same && data.signedOut) forget(SIGNED_OUT, true);
  else if (!same || gone !== data.gone) checkCaller();
};
tabs.postMessage({ caller: settings.caller, gone });
