// <unbroken-files> lists a prompt's files. A click on any file shows its picture, or saves it.

import { create, onAction, part } from "../dom.js";
import { fileTile } from "../files.js";
import { ask, urlOf } from "./server.js";
import { report } from "./trouble.js";

const DOWNLOAD_MS = 1_200_000; // the largest file, on a slow link

export const fileUrl = (id) => urlOf("file", id);

/** Save a reply as a file. A plain link would save a refusal, or the sign-in page, just as well. */
export async function download(url) {
  const response = await ask(url, { signal: AbortSignal.timeout(DOWNLOAD_MS) });
  const [, encoded, plain] = /filename\*=utf-8''([^;]+)|filename="(.*)"/.exec(
    response.headers.get("Content-Disposition"),
  );
  // Without its own type, so that no browser shows it as a page of this site.
  const href = URL.createObjectURL(new Blob([await response.blob()], { type: "application/octet-stream" }));
  const name = encoded ? decodeURIComponent(encoded) : plain.replace(/\\(.)/g, "$1");
  create("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
}

async function save(link, slot) {
  report(slot, null);
  link.ariaDisabled = "true";
  await download(link.href).catch((error) => report(slot, error, { retry: () => save(link, slot) }));
  link.ariaDisabled = null;
}

function enlarge(link, { src, alt }) {
  const dialog = part("picture");
  Object.assign(dialog.querySelector("img"), { src, alt });
  dialog.ariaLabel = dialog.querySelector("bdi").textContent = alt;
  onAction(dialog, {
    "save-picture": () => save(link, dialog.querySelector("[data-trouble]")),
    "close-picture": () => dialog.close(),
  });
  dialog.addEventListener("click", ({ target }) => target === dialog && dialog.close());
  dialog.addEventListener("keydown", (event) => event.stopPropagation()); // Escape has no other effect
  dialog.addEventListener("close", () => dialog.remove());
  link.closest(".ub-files").appendChild(dialog).showModal();
}

onAction(document, {
  "open-file"(link) {
    const [picture, list] = [link.querySelector("img"), link.closest(".ub-files")];
    if (picture) enlarge(link, picture);
    else save(link, list.querySelector(":scope > [data-trouble]") ?? list.appendChild(part("slot")));
  },
});

// Apart from the action, which is off while its download is on its way.
document.addEventListener("click", (event) => event.target.closest?.(".ub-file") && event.preventDefault());

customElements.define(
  "unbroken-files",
  class extends HTMLElement {
    get files() {
      return JSON.parse(this.dataset.files ?? "[]");
    }

    connectedCallback() {
      if (!this.firstChild) this.append(...this.files.map((file) => fileTile(file, fileUrl(file.id))));
    }
  },
);
