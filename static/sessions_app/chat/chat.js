// <unbroken-chat>: joins the sidebar, the thread, the composer and the feed.

import "../live/answer.js";
import { onAction, showOnly } from "../dom.js";
import { explain, word } from "../live/server.js";
import { TabAddress, UrlAddress } from "./address.js";
import { Composer, isComposing } from "./composer.js";
import { Feed } from "./feed.js";
import htmx from "./htmx.js";
import { Scroller } from "./scroll.js";
import { Sidebar } from "./sidebar.js";
import { browserMemory } from "./storage.js";
import { Thread } from "./thread.js";
import { handleTurnActions } from "./turn-actions.js";

class Chat {
  #root;
  #address;
  #scroller;
  #thread;
  #composer;
  #sidebar;
  #model;
  #modelFollowsThread = true;
  #loadFailed = false;

  constructor(root) {
    const find = (selector) => root.querySelector(selector);
    const ownPage = "ownPage" in root.dataset;
    this.#root = root;
    this.#address = ownPage ? new UrlAddress((place) => this.#open(place)) : new TabAddress();
    this.#scroller = new Scroller(find(".ub-scroll"), find(".ub-latest"));
    this.#composer = new Composer(find(".ub-composer"), (text) => this.#send(text));
    this.#thread = new Thread(find(".ub-column"), this.#scroller, {
      changed: () => this.#update(),
      loaded: (failure) => this.#loaded(failure),
      created: ({ conversationId, isNew, shown }) => {
        if (isNew && shown) this.#composer.adopt(conversationId);
        this.feed.tell(conversationId, isNew);
      },
    });
    this.#sidebar = new Sidebar(root, {
      edited: (id) => this.feed.tell(id),
      deleted: (id) => {
        browserMemory.set(`draft:${id}`, null);
        if (id === this.#thread.conversationId) this.#open({});
      },
      branchOf: (id) => id === this.#thread.conversationId && this.#thread.branch,
    });
    this.feed = new Feed((ids) => {
      this.#sidebar.refresh();
      if (!ids || ids.includes(this.#thread.conversationId)) this.#thread.refresh();
    });
    this.#model = find(".ub-model");
    this.#pickModel(browserMemory.get("model"));
    this.#listen(ownPage ? document : root);
    root.toggleAttribute("data-collapsed", Boolean(browserMemory.get("collapsed")));
    htmx.process(root);

    if (!ownPage && !this.#thread.conversationId) this.#open(this.#address.read());
    this.#composer.open(this.#thread.conversationId);
    this.#update();
    if ("missing" in root.dataset) this.#showTrouble(word("not_found"));
    if (ownPage) this.#composer.focus();
  }

  #listen(keyboard) {
    handleTurnActions(this.#root, this.#thread, this.#scroller, (prompt, turn) => this.#send(prompt, turn));
    onAction(this.#root, {
      open: (link, event) => {
        if (event.ctrlKey || event.metaKey || event.shiftKey) return;
        event.preventDefault();
        this.#open({ conversationId: link.closest(".ub-row")?.dataset.id }, true);
        this.#composer.focus();
      },
      skip: (_, event) => {
        event.preventDefault();
        this.#composer.focus();
      },
      sample: (button) => this.#send(button.textContent.trim()),
      // Stop takes the place of Send, where the second half of a double click would land on it.
      "stop-answer": (_, event) => event.detail < 2 && this.#thread.live?.stop(),
      latest: () => {
        this.#scroller.toLatest();
        this.#composer.focus();
      },
      sidebar: () => this.#toggleSidebar(),
    });
    this.#root.addEventListener("unbroken:phase", () => this.#update());
    this.#root.addEventListener("click", ({ target }) => {
      if (target.closest("summary") && !this.#thread.live) this.#scroller.hold();
    });
    this.#model.addEventListener("change", () => {
      browserMemory.set("model", this.#model.value);
      this.#modelFollowsThread = false;
      this.#update();
    });
    keyboard.addEventListener("keydown", (event) => {
      if (event.key !== "Escape" || event.defaultPrevented || isComposing(event)) return;
      // Escape has another job in a menu, a dialog and the search box.
      if (this.#root.querySelector(":popover-open, dialog[open]") || event.target.closest("input, select"))
        return;
      if (this.#root.hasAttribute("data-drawer")) this.#toggleSidebar();
      else this.#thread.live?.stop();
    });
  }

  #toggleSidebar() {
    const sidebar = this.#root.querySelector(".ub-sidebar");
    // On a narrow screen the sidebar is a drawer over the thread.
    if (getComputedStyle(sidebar).position === "absolute") this.#root.toggleAttribute("data-drawer");
    else browserMemory.set("collapsed", this.#root.toggleAttribute("data-collapsed"));
    [...this.#root.querySelectorAll("button[data-action=sidebar]")]
      .find((button) => button.checkVisibility())
      ?.focus();
  }

  #open({ conversationId, branch }, isVisit = false) {
    this.#address.write({ conversationId, branch }, isVisit);
    this.#root.removeAttribute("data-drawer");
    this.#showTrouble(null);
    this.#modelFollowsThread = true;
    if (!conversationId) this.#pickModel(browserMemory.get("model"));
    this.#thread.open(conversationId, branch);
    this.#composer.open(conversationId);
    this.#update();
  }

  #send(prompt, instead) {
    if (!this.#thread.free) return null;
    this.#showTrouble(null);
    this.#modelFollowsThread = false;
    const sending = this.#thread.send(prompt, this.#model.value, instead);
    this.#composer.focus();
    return sending.then(
      () => true,
      (error) => this.#showTrouble(explain(error), error.status === 401),
    );
  }

  #loaded(failure) {
    if (failure?.status === 404) {
      if (this.#root.querySelector("[name=prompt]").value) this.#composer.adopt("new");
      this.#open({});
      this.#showTrouble(explain(failure));
    } else if (failure && !this.#thread.turns.length) {
      this.#showTrouble(explain(failure), failure.status === 401);
      this.#loadFailed = true;
    } else if (!failure && this.#loadFailed) this.#showTrouble(null);
  }

  #showTrouble(message, offerSignIn = false) {
    const notice = this.#root.querySelector(".ub-trouble");
    this.#loadFailed = false;
    notice.hidden = !message;
    notice.querySelector("[role=alert]").textContent = message;
    notice.querySelector("a")?.toggleAttribute("hidden", !offerSignIn);
  }

  #pickModel(name) {
    if ([...this.#model.options].some((option) => option.value === name)) this.#model.value = name;
  }

  #update() {
    const { conversationId, branch, title, turns, live, free } = this.#thread;
    this.#address.write({ conversationId, branch, title });
    this.#sidebar.mark(conversationId);
    this.#composer.showButtons({ canSend: free, canStop: Boolean(live) });
    this.#root.toggleAttribute("data-empty", !conversationId && !turns.length);
    this.#root.toggleAttribute("data-busy", !free);
    if (this.#modelFollowsThread) this.#pickModel(turns.at(-1)?.dataset.model);
    showOnly(
      this.#root.querySelector(".ub-dock"),
      "data-for",
      "demo" in this.#model.selectedOptions[0].dataset ? "demo" : "model",
    );
  }
}

customElements.define(
  "unbroken-chat",
  class extends HTMLElement {
    #chat = null;

    connectedCallback() {
      // The answers inside must be set up first, if all this was inserted after the page loaded.
      customElements.upgrade(this);
      (this.#chat ??= new Chat(this)).feed.start();
    }

    disconnectedCallback() {
      this.#chat.feed.stop();
    }
  },
);
