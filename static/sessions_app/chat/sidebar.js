// The list of conversations, with its menus and dialogs.

import { onAction } from "../dom.js";
import { explain, urlOf } from "../live/server.js";
import htmx, { onReply } from "./htmx.js";
import { browserMemory } from "./storage.js";

const YEAR_SECONDS = 365 * 24 * 3600;

/** Put a menu below its button, or above it where there is no room. */
function place(menu, button) {
  const { left, top, bottom } = button.getBoundingClientRect();
  const below = bottom < innerHeight - 220;
  const x = `clamp(8px, ${left}px, 100vw - 252px)`;
  menu.style.inset = below ? `${bottom + 4}px auto auto ${x}` : `auto auto ${innerHeight - top + 4}px ${x}`;
}

export class Sidebar {
  #root;
  #list;
  #search;
  #current;
  #chosen = null; // the conversation whose menu was opened last

  /** `listener` has `edited(conversationId)`, `deleted(conversationId)` and `branchOf(conversationId)`. */
  constructor(root, listener) {
    this.#root = root;
    this.#list = root.querySelector(".ub-list");
    this.#search = root.querySelector(".ub-search");
    this.#search.addEventListener("input", () => (this.#search.elements.pages.value = 1));
    root.addEventListener("htmx:after:swap", () => this.mark(this.#current));
    for (const dialog of root.querySelectorAll("dialog")) {
      onReply(dialog.firstElementChild, (failure) => {
        dialog.querySelector("[role=alert]").textContent = failure ? explain(failure) : "";
        if (failure) return;
        dialog.close();
        if (dialog.dataset.dialog === "delete") listener.deleted(this.#chosen.id);
        listener.edited(this.#chosen.id);
      });
    }
    onAction(root, {
      options: (button) => this.#showOptions(button, listener),
      rename: () => {
        const { title } = this.#showDialog("rename").elements;
        title.value = this.#chosen.title;
        title.select();
      },
      delete: () => (this.#showDialog("delete").querySelector("strong").textContent = this.#chosen.title),
      "close-dialog": (button) => button.closest("dialog").close(),
      account: (button) => place(button.popoverTargetElement, button),
      "sign-out": () => browserMemory.clear(),
    });
    this.#setUpAccount(root.querySelector("#ub-account"));
  }

  refresh() {
    this.#search.elements.pages.value = this.#list.querySelectorAll("[data-starts-page]").length;
    htmx.trigger(this.#search, "refresh", {}, false);
  }

  mark(conversationId) {
    this.#current = conversationId;
    for (const row of this.#list.querySelectorAll(".ub-row")) {
      row.firstElementChild.ariaCurrent = row.dataset.id === conversationId ? "page" : null;
    }
  }

  #showOptions(button, listener) {
    const row = button.closest(".ub-row");
    const { id } = (this.#chosen = { id: row.dataset.id, title: row.firstElementChild.textContent });
    const menu = button.popoverTargetElement;
    const branch = listener.branchOf(id);
    for (const link of menu.querySelectorAll("[data-export]")) {
      link.href = urlOf(link.dataset.export, id) + (branch ? `?branch=${branch}` : "");
      link.onclick = () => menu.hidePopover();
    }
    place(menu, button);
  }

  #showDialog(name) {
    const dialog = this.#root.querySelector(`[data-dialog=${name}]`);
    const form = dialog.firstElementChild;
    form.dataset.ubAction = urlOf("conversation", this.#chosen.id);
    form.querySelector("[role=alert]").textContent = "";
    this.#root.querySelector("#ub-options").hidePopover();
    dialog.showModal();
    return form;
  }

  #setUpAccount(menu) {
    if (!menu) return;
    const page = document.documentElement;
    const theme = menu.querySelector("[name=theme]");
    theme.value = page.dataset.theme;
    theme.addEventListener("change", () => {
      page.dataset.theme = theme.value;
      // A cookie, so that the server renders the next page in this theme from its first paint.
      document.cookie = `unbroken_theme=${theme.value}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
    });
    menu.querySelector("[name=language]")?.addEventListener("change", ({ target: { form } }) => {
      form.elements.next.value = location.pathname + location.search;
      form.submit();
    });
  }
}
