// How every action says that it failed: the cause, and the way out.

import { duration, onAction, part, showOnly, word } from "../dom.js";
import { Refusal, settings } from "./server.js";

export function explain(error) {
  if (!(error instanceof Refusal)) return word("network");
  // Only the server knows whether a guest's limit is their own, or one that all guests share.
  const limit = error.status === 429;
  const own = limit && !settings.owner ? null : word(limit ? `429_${error.code}` : error.code);
  if (!own) return error.message || word("failure", error.status);
  return limit && error.retryAfterMs > 2000
    ? `${own} ${word("ends", duration(error.retryAfterMs / 1000))}`
    : own;
}

function wayOut({ status, code }) {
  if (["other_caller", "csrf", "out_of_date"].includes(code)) return "reload";
  return (status === 401 || ((status === 429 || code === "token_budget") && !settings.owner)) && "sign-in";
}

/**
 * Show an error in `slot`, or clear the slot if there is none.
 * `retry` becomes a button, where trying again may help; `then` names a word that says what happens next.
 */
export function report(slot, error, { retry, then } = {}) {
  if (!error) return slot.replaceChildren();
  const notice = part("trouble");
  notice.querySelector("span").textContent = [explain(error), then && word(then)].filter(Boolean).join(" ");
  showOnly(notice, "data-way", wayOut(error), retry && error.passing !== false && "retry");
  onAction(notice, {
    reload: () => location.reload(),
    retry() {
      notice.remove();
      retry();
    },
  });
  if (slot.textContent !== notice.textContent || retry) slot.replaceChildren(notice);
}

// The page's address may have changed since the server wrote the link.
onAction(document, {
  "sign-in"(link) {
    if (!link.closest(".unbroken")) return;
    const url = new URL(link.href);
    url.searchParams.set("next", url.origin === origin ? location.pathname + location.search : location.href);
    link.href = url;
  },
});
