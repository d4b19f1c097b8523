// Our htmx, kept apart from any that a host's page has: its attributes are `data-ub-*`, not `hx-*`.

import { hostsHtmx, meta } from "./htmx-config.js";
import htmx from "../vendor/htmx/htmx.esm.min.js";
import { ask } from "../live/server.js";

meta.remove();
if (hostsHtmx) window.htmx = hostsHtmx;
else delete window.htmx;

// Its events do not bubble, or the listeners of a host's htmx would take them for their own.
const trigger = htmx.trigger.bind(htmx);
htmx.trigger = (element, name, detail) => trigger(element, name, detail, false);

const JSON_BODY = { "Content-Type": "application/json" };
const ours = (element) => Boolean(element.closest("unbroken-chat"));

htmx.registerExtension("unbroken", {
  htmx_before_init: ours,
  htmx_before_on_init: () => false,
  // Our own way to ask, so a refusal is never swapped in, and no HX-* header misleads a host's middleware.
  htmx_before_request(_, { ctx }) {
    ctx.fetch = (url, { method, body, signal }) =>
      ask(url, {
        method,
        signal,
        body: body && JSON.stringify(Object.fromEntries(body)),
        headers: JSON_BODY,
      });
  },
  htmx_error(_, { ctx, error }) {
    if (ctx) ctx.failure = error;
  },
  // The swap style "merge" leaves the work to the target, whose live answers must stay as they are.
  handle_swap(style, target, fragment) {
    if (style !== "merge") return false;
    target.dispatchEvent(new CustomEvent("unbroken:merge", { detail: fragment }));
    return [];
  },
});

/** Call back when a request of this element has ended, with its failure if it had one, and its URL. */
export function onReply(element, callback) {
  element.addEventListener("htmx:finally:request", ({ detail: { ctx } }) => {
    if (ctx.failure || ctx.status === "swapped") callback(ctx.failure, ctx.request.action);
  });
}

export default htmx;
