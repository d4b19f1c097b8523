// The sidebar's menus and dialogs.

import { onAction } from "../dom.js";
import { signOutEverywhere } from "../live/caller.js";
import { download } from "../live/files.js";
import { confirmCaller, urlOf } from "../live/server.js";
import { report } from "../live/trouble.js";
import htmx, { onReply } from "./htmx.js";

const YEAR_SECONDS = 365 * 24 * 3600;

/** Put a menu below its button, or above it where there is no room. */
function place(menu, button) {
  const { left, top, bottom } = button.getBoundingClientRect();
  const below = bottom < innerHeight - 220;
  const x = `clamp(8px, ${left}px, 100vw - 252px)`;
  menu.style.inset = below ? `${bottom + 4}px auto auto ${x}` : `auto auto ${innerHeight - top + 4}px ${x}`;
}

function moveFocus(menu, event) {
  const items = [...menu.querySelectorAll("a, button, select")].filter((each) => each.checkVisibility());
  const at = items.indexOf(document.activeElement);
  const to = { ArrowDown: at + 1, ArrowUp: Math.max(at, 0) - 1, Home: 0, End: -1 }[event.key];
  if (to === undefined || event.altKey) return;
  event.preventDefault();
  items.at(to % items.length).focus();
}

export class Menus {
  #root;
  #listener;
  #chosen = null; // the conversation whose menu was opened last

  /** `listener` has `edited(id)`, `deleted(id)`, `branchOf(id)` and `fail(error, retry)`. */
  constructor(root, listener) {
    this.#root = root;
    this.#listener = listener;
    root.addEventListener("keydown", (event) => {
      const menu = root.querySelector(":popover-open");
      if (menu) moveFocus(menu, event);
    });
    onAction(root, {
      options: (button) => this.#showOptions(button),
      export: (button) => this.#export(button.value, this.#chosen.id),
      rename: () => {
        const { title } = this.#showDialog("rename", this.#listener.edited).elements;
        title.value = this.#chosen.title;
        title.select();
      },
      delete: () => {
        this.#showDialog("delete", this.#listener.deleted).querySelector("strong").textContent =
          this.#chosen.title;
      },
      "close-dialog": (button) => button.closest("dialog").close(),
      account: (button) => place(button.popoverTargetElement, button),
      "confirm-sign-out": () => root.querySelector("[data-dialog=sign-out]").showModal(),
    });
    this.#setUpAccount();
  }

  closeAll() {
    this.#root.querySelector(":popover-open")?.hidePopover();
    this.#root.querySelector("dialog[open]")?.close();
  }

  #showOptions(button) {
    const row = button.closest(".ub-row");
    this.#chosen = { id: row.dataset.id, title: row.firstElementChild.textContent };
    button.popoverTargetElement.toggleAttribute("data-readonly", "readonly" in row.dataset);
    place(button.popoverTargetElement, button);
  }

  #export(kind, id) {
    const branch = this.#listener.branchOf(id);
    this.closeAll();
    this.#listener.fail(null);
    download(urlOf(kind, id) + (branch ? `?branch=${branch}` : "")).catch((error) =>
      this.#listener.fail(error, () => this.#export(kind, id)),
    );
  }

  /** Each dialog is made for one conversation, so a slow reply cannot touch another's. */
  #showDialog(name, onDone) {
    const { id } = this.#chosen;
    const dialog = this.#root
      .querySelector(`template[data-dialog=${name}]`)
      .content.firstElementChild.cloneNode(true);
    const form = dialog.firstElementChild;
    let waiting = false;
    form.dataset.ubAction = urlOf("conversation", id);
    form.addEventListener("htmx:before:request", () => (waiting = true));
    dialog.addEventListener("close", () => waiting || dialog.remove());
    onReply(form, (failure) => {
      waiting = false;
      if (name === "delete" && failure?.status === 404) failure = null; // someone else was quicker
      if (failure && dialog.open) return report(form.querySelector("[data-trouble]"), failure);
      dialog.close();
      dialog.remove();
      if (failure) this.#listener.fail(failure);
      else onDone(id);
    });
    this.closeAll();
    this.#root.append(dialog);
    htmx.process(dialog);
    dialog.showModal();
    return form;
  }

  #setUpAccount() {
    const page = document.documentElement;
    const theme = this.#root.querySelector("[name=theme]");
    if (!theme) return;
    theme.value = page.dataset.theme;
    theme.addEventListener("change", () => {
      page.dataset.theme = theme.value;
      // A cookie, so that the server renders the next page in this theme from its first paint.
      document.cookie = `unbroken_theme=${theme.value}; path=/; max-age=${YEAR_SECONDS}; samesite=lax`;
    });
    this.#root.querySelector("[name=language]")?.addEventListener("change", ({ target: { form } }) => {
      form.elements.next.value = location.pathname + location.search;
      this.#post(form);
    });
    this.#root.querySelector("[data-signs-out]")?.addEventListener("submit", (event) => {
      event.preventDefault();
      this.#post(event.target, signOutEverywhere);
    });
  }

  /** Submit a form to the host's own view, with a token that is valid now: the page's may be from an older sign-in. */
  async #post(form, onLeaving) {
    this.closeAll();
    try {
      form.elements.csrfmiddlewaretoken.value = await confirmCaller();
    } catch (error) {
      form.reset();
      return this.#listener.fail(error);
    }
    form.submit();
    onLeaving?.();
  }
}
