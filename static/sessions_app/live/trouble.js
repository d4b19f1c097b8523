// How every action says that it failed: the cause, and the way out.

import { duration, onAction, part, showOnly, word } from "../dom.js";
import { sizeOf } from "../files.js";
import { Refusal, settings } from "./server.js";

const sentences = (...texts) => texts.filter(Boolean).join(" ");
const isLimit = ({ status, code }) => status === 429 || ["token_budget", "file_quota"].includes(code);

/** Whose limit it is and when it ends, if it is one of ours. A host's own has only the server's words. */
function explainLimit({ status, code, sharedBy, retryAfterMs }) {
  const cause = (sharedBy && word(`shared_${code}`)) || word(`${status}_${code}`);
  const ends = retryAfterMs > 2000 && word("ends", duration(retryAfterMs / 1000));
  return cause && sentences(cause, ends, !settings.owner && word(`limit_of_${sharedBy ?? "guest"}`));
}

/** `isUpload` tells a file that is too large from a message that is. */
export function explain(error, isUpload) {
  if (!(error instanceof Refusal)) return word("network");
  const { most, mostBytes } = settings.files;
  const ofUpload = isUpload && word(`upload_${error.code}`, sizeOf(mostBytes));
  const own = ofUpload || (isLimit(error) ? explainLimit(error) : word(error.code, most));
  return own || error.message || word("failure", error.status);
}

function wayOut(error) {
  if (["other_caller", "csrf", "out_of_date"].includes(error.code)) return "reload";
  return (error.status === 401 || (isLimit(error) && !settings.owner)) && "sign-in";
}

/**
 * Show an error in `slot`, or clear the slot if there is none.
 * `retry` becomes a button, where trying again may help; `then` names a word that says what happens next;
 * `file` is the name of the file that was not uploaded.
 */
export function report(slot, error, { retry, then, file } = {}) {
  if (!error) return slot.replaceChildren();
  const notice = part("trouble");
  const about = file && word("not_attached", file);
  notice.querySelector("span").textContent = sentences(about, explain(error, file), then && word(then));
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
