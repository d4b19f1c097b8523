// Our htmx, kept apart from any that a host's page has: its attributes are `data-ub-*`, not `hx-*`.

import { hostsHtmx, meta } from "./htmx-config.js";
import htmx from "../vendor/htmx/htmx.esm.min.js";
import { Refusal, csrfHeaders } from "../live/server.js";

meta.remove();
if (hostsHtmx) window.htmx = hostsHtmx;
else delete window.htmx;

const ours = (element) => Boolean(element.closest("unbroken-chat"));

htmx.registerExtension("unbroken", {
  htmx_before_init: ours,
  htmx_before_on_init: () => false,
  // Forms go to the JSON endpoints.
  htmx_before_request(_, { ctx: { request } }) {
    Object.assign(request.headers, csrfHeaders());
    if (!request.body) return;
    request.body = JSON.stringify(Object.fromEntries(request.body));
    request.headers["Content-Type"] = "application/json";
  },
  // A refusal is never swapped in.
  htmx_after_request(_, { ctx }) {
    if (ctx.response.raw.redirected) ctx.failure = new TypeError("redirected");
    else if (ctx.response.status >= 400) ctx.failure = new Refusal(ctx.response, ctx.text);
    return !ctx.failure;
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

/** Call back when a request of this element has ended, with its failure if it had one. */
export function onReply(element, callback) {
  element.addEventListener("htmx:finally:request", ({ target, detail: { ctx } }) => {
    if (target === element && (ctx.failure || ctx.status === "swapped")) callback(ctx.failure);
  });
}

export default htmx;
