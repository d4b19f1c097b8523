// The list of conversations and its search. It keeps the reader's place while it changes.

import { create, patch } from "../dom.js";
import { report } from "../live/trouble.js";
import htmx, { onReply } from "./htmx.js";

const isRow = (item) => item.matches(".ub-row");

export class List {
  #list;
  #search;
  #slot;
  #current;
  #query = ""; // of the rows that are shown
  #asked = ""; // of the request that is on its way
  #unsearched = null; // the whole list and its scroll position, during a search
  #aiming = false; // the pointer is on a row, and nothing was typed since it came there
  #heldBack = false; // rows are out of order because of that

  constructor(sidebar) {
    this.#list = sidebar.querySelector(".ub-list");
    this.#search = sidebar.querySelector(".ub-search");
    this.#slot = sidebar.querySelector("[data-trouble]");
    this.#search.addEventListener("input", () => this.#countRows());
    this.#search.addEventListener("htmx:before:request", ({ detail: { ctx } }) => {
      this.#asked = new URL(ctx.request.action, location).searchParams.get("q");
    });
    onReply(this.#search, (failure) => {
      // Rows that do not answer the search are not shown as if they did. A refresh may fail in silence.
      const wasStale = this.#list.hasAttribute("data-stale");
      const stale = this.#list.toggleAttribute("data-stale", Boolean(failure) && this.#asked !== this.#query);
      if (stale || wasStale) this.fail(stale && failure, () => this.refresh());
    });
    this.#list.addEventListener("unbroken:merge", ({ detail }) => this.#merge([...detail.children]));
    const showedMore = ({ detail: { ctx } }) => this.fail(ctx.failure);
    this.#list.addEventListener("htmx:finally:request", showedMore, { capture: true });
    this.#list.addEventListener("pointermove", ({ target }) => this.#aim(target.closest(".ub-row, .ub-gap")));
    this.#list.addEventListener("pointerleave", () => this.#aim(false));
    sidebar.parentElement.addEventListener("input", () => this.#aim(false));
    new MutationObserver(() => this.mark(this.#current)).observe(this.#list, { childList: true });
  }

  fail(error, retry) {
    report(this.#slot, error, { retry });
  }

  /** `changed` are ids of conversations that have changed, if any are known. */
  refresh(changed) {
    for (const id of changed ?? []) this.#row(id)?.toggleAttribute("data-changed", true);
    this.#countRows();
    htmx.trigger(this.#search, "refresh", {});
  }

  mark(conversationId) {
    this.#current = conversationId;
    for (const row of this.#list.querySelectorAll(".ub-row")) {
      row.firstElementChild.ariaCurrent = row.dataset.id === conversationId ? "page" : null;
    }
  }

  /** Take a row out. If the focus was in it or nowhere, it goes to a neighbour. */
  remove(conversationId) {
    const row = this.#row(conversationId);
    if (!row) return;
    const heir = [row.nextElementSibling, row.previousElementSibling].find((each) => each && isRow(each));
    const lost = row.contains(document.activeElement) || !document.activeElement.checkVisibility();
    row.remove();
    if (lost || document.activeElement === document.body)
      (heir?.firstElementChild ?? this.#search.elements.q).focus();
  }

  clear() {
    htmx.trigger(this.#search, "htmx:abort", {});
    this.#list.replaceChildren();
    this.#search.reset();
    [this.#unsearched, this.#heldBack] = [null, false];
  }

  #aim(isAiming) {
    this.#aiming = Boolean(isAiming);
    if (this.#aiming || !this.#heldBack) return;
    this.#heldBack = false;
    this.refresh();
  }

  #row(conversationId) {
    return this.#list.querySelector(`[data-id="${CSS.escape(conversationId)}"]`);
  }

  /** The items that the rows for this query take the place of. */
  #itemsFor(query) {
    if (query === this.#query) return [...this.#list.children];
    return (!query && this.#unsearched?.items) || [];
  }

  #countRows() {
    this.#search.elements.rows.value = this.#itemsFor(this.#search.elements.q.value).filter(isRow).length;
  }

  #merge(fresh) {
    const [query, old] = [this.#asked, this.#itemsFor(this.#asked)];
    const sameQuery = query === this.#query;
    const top = (!query && this.#unsearched?.top) || 0;
    if (!this.#query && query)
      this.#unsearched = { items: [...this.#list.children], top: this.#list.scrollTop };
    this.#query = query;

    const byId = new Map(old.map((item) => [item.id, item]));
    const items = fresh.map((item) => this.#renewed(byId.get(item.id), item));
    // The server sends only so many rows again. Those beyond them stay, unless they have changed.
    const end = old.indexOf(items.at(-2));
    if (end >= 0 && !isRow(items.at(-1)) && old.slice(end + 1).some(isRow)) {
      const renewed = new Set(items.slice(0, -1));
      const beyond = old.slice(end + 1).filter((item) => !renewed.has(item) && !("changed" in item.dataset));
      items.splice(-1, 1, ...beyond);
    }
    if (this.#aiming && sameQuery) this.#holdStill(items);
    else this.#arrange(items);
    if (!sameQuery) this.#list.scrollTop = top;
    this.mark(this.#current);
    htmx.process(this.#list);
  }

  #arrange(items) {
    const wanted = new Set(items);
    for (const item of [...this.#list.children]) if (!wanted.has(item)) item.remove();
    let next = this.#list.firstElementChild;
    for (const item of items) {
      if (item === next) next = item.nextElementSibling;
      else this.#list.insertBefore(item, next);
    }
  }

  /** A click must not land on another chat than it was aimed at. So no row moves, and one that goes leaves a gap. */
  #holdStill(items) {
    const [shown, wanted] = [[...this.#list.children], new Set(items)];
    this.#heldBack = items.length !== shown.length || items.some((item, index) => item !== shown[index]);
    for (const row of shown.filter((item) => isRow(item) && !wanted.has(item))) {
      const gap = create("li", { className: "ub-gap" });
      gap.style.height = `${row.getBoundingClientRect().height}px`;
      row.replaceWith(gap);
    }
  }

  /** The old item, made equal to the fresh one, so that the focus and an open menu stay with it. */
  #renewed(old, fresh) {
    if (!old?.id) return fresh;
    if (!isRow(old)) return old;
    delete old.dataset.changed;
    old.firstElementChild.ariaCurrent = null;
    return patch(old, fresh);
  }
}
