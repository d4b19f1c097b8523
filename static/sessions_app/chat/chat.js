// <unbroken-chat>: joins the list, the thread, the composer and the feed.

import "../live/answer.js";
import { nameOf, onAction, parseExactly, setText, word } from "../dom.js";
import { loadMarkdown } from "../prose.js";
import { onCallerGone } from "../live/caller.js";
import { Refusal, settings, urlOf } from "../live/server.js";
import { browserMemory } from "../live/storage.js";
import { matchTone } from "../live/tone.js";
import { report } from "../live/trouble.js";
import { repeatWhileVisible } from "../live/waiting.js";
import { TabAddress, UrlAddress } from "./address.js";
import { takeDrops } from "./attachments.js";
import { Choice } from "./choice.js";
import { Composer, isComposing } from "./composer.js";
import { Feed } from "./feed.js";
import htmx from "./htmx.js";
import { List } from "./list.js";
import { Menus } from "./menus.js";
import { Message } from "./outbox.js";
import { Scroller } from "./scroll.js";
import { Thread } from "./thread.js";
import { TurnActions } from "./turn-actions.js";

const SHARED_LIST_MS = 5000;
const MISSING = new Refusal(404, "not_found");

class Chat {
  #root;
  #ownPage;
  #address;
  #scroller;
  #thread;
  #turnActions;
  #composer;
  #choice;
  #list;
  #menus;
  #feed;
  // The feed cannot ask the assistant who may read a colleague's new conversation, so the list asks again.
  #polling = repeatWhileVisible(() => "shared" in this.#root.dataset && this.#list.refresh(), SHARED_LIST_MS);
  #locked = false;

  constructor(root) {
    const find = (selector) => root.querySelector(selector);
    const { place } = root.dataset; // tells this scope, assistant and subject from others
    this.#root = root;
    this.#ownPage = "ownPage" in root.dataset;
    this.#address = this.#ownPage ? new UrlAddress((where) => this.#open(where)) : new TabAddress(place);
    this.#scroller = new Scroller(find(".ub-scroll"), find(".ub-latest"));
    this.#composer = new Composer(find(".ub-composer"), place, (content) => this.#send(content));
    this.#choice = new Choice(root);
    this.#list = new List(find(".ub-sidebar"));
    this.#thread = new Thread(find(".ub-column"), this.#scroller, {
      changed: () => this.#update(),
      loaded: (failure, retry) => this.#loaded(failure, retry),
      created: ({ conversationId, isNew, shown }) => {
        if (isNew && shown) this.#composer.moveTo(conversationId);
        this.#feed.tell(conversationId, isNew);
      },
    });
    this.#turnActions = new TurnActions(root, this.#thread, this.#scroller, {
      send: (content, turn, fields) => this.#send(content, turn, fields),
      giveBack: (content) => {
        this.#composer.giveBack(content);
        this.#composer.focus();
      },
      focus: () => this.#composer.focus(),
      fail: (error, retry) => this.#fail(error, retry),
    });
    this.#menus = new Menus(root, {
      edited: (id) => this.#feed.tell(id),
      deleted: (id) => {
        this.#composer.discard(id);
        this.#list.remove(id);
        if (id === this.#thread.conversationId) this.#open({});
        this.#feed.tell(id);
      },
      branchOf: (id) => id === this.#thread.conversationId && this.#thread.branch,
      fail: (error, retry) => this.#list.fail(error, retry),
    });
    this.#feed = new Feed((ids) => {
      this.#list.refresh(ids);
      if (!ids || ids.includes(this.#thread.conversationId)) this.#thread.refresh();
    });
    this.#listen();
    root.toggleAttribute("data-collapsed", Boolean(browserMemory.get("collapsed")));
    htmx.process(root);

    if (!this.#ownPage && !this.#thread.conversationId) this.#open(this.#address.read());
    this.#composer.open(this.#thread.conversationId);
    this.#update();
    if ("missing" in root.dataset && !this.#thread.conversationId) this.#fail(MISSING);
    // On a slow link, the user may be typing elsewhere by now.
    if (this.#ownPage && document.activeElement === document.body) this.#composer.focus();
    this.#resend(Message.leftBehind(place));
  }

  start() {
    if (this.#locked) return;
    this.#feed.start();
    this.#polling.start();
  }

  stop() {
    this.#feed.stop();
    this.#polling.stop();
  }

  #listen() {
    onCallerGone((refusal, signedOut) => this.#lock(refusal, signedOut));
    takeDrops(this.#root);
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
      sample: (button) => this.#composer.submit(button.textContent.trim()),
      "stop-answer": () => this.#thread.live?.stop(),
      latest: () => {
        this.#scroller.toLatest();
        this.#composer.focus();
      },
      sidebar: () => this.#toggleSidebar(),
    });
    this.#root.addEventListener("input", loadMarkdown, { once: true }); // an answer is likely to follow
    this.#root.addEventListener("unbroken:phase", () => this.#update());
    this.#root.addEventListener("click", ({ target }) => {
      // While another card waits, following the text would move its buttons under the pointer.
      const decides =
        target.closest(".ub-decision button") && this.#root.querySelectorAll(".ub-decision:not([hidden])")[1];
      if (decides || (target.closest("summary") && !this.#thread.live)) this.#scroller.hold();
    });
    (this.#ownPage ? document : this.#root).addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !event.defaultPrevented) this.#escape(event);
    });
  }

  /** Escape has one effect. If it has one here, a host's modal around the chat does not hear of it. */
  #escape(event) {
    const { live, about } = this.#thread;
    const inField = event.target.closest("input, select, .ub-field");
    const browsersOwn =
      isComposing(event) || this.#root.querySelector(":popover-open, dialog[open]") || inField?.value;
    if (browsersOwn) return event.stopPropagation();
    if (this.#root.hasAttribute("data-drawer")) this.#toggleSidebar();
    else if (live && !live.state.cancelWanted && !about.readonly && !inField) live.stop();
    else return;
    event.preventDefault();
    event.stopPropagation();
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
    if (this.#locked) return;
    this.#address.write({ conversationId, branch }, isVisit);
    this.#root.removeAttribute("data-drawer");
    this.#fail(null);
    this.#choice.reset();
    this.#thread.open(conversationId, branch);
    this.#composer.open(conversationId);
    this.#update();
  }

  /** Ask `{prompt, files}` at the end of the thread, or `instead` of a turn. */
  async #send(content, instead, fields) {
    if (this.#locked) return this.#composer.giveBack(content);
    if (instead && !this.#thread.free) return this.#fail(new Refusal(409, "busy"));
    const { place, data } = this.#root.dataset;
    const message = new Message({ ...content, place, origin: instead?.dataset.turn ?? this.#composer.draft });
    const wasNew = !this.#thread.conversationId && this.#thread.turns[0];
    this.#fail(null);
    this.#choice.keep();
    this.#composer.focus();
    try {
      await this.#thread.send(
        message,
        { ...this.#choice.fields, data: data && parseExactly(data), ...fields },
        instead,
      );
    } catch (error) {
      // The message before it may have given the new conversation its id, and so another draft, meanwhile.
      this.#giveBack(message, wasNew?.isConnected ? this.#composer.draft : message.origin);
      // If it is the conversation that has gone, the thread finds that out next, and says so instead.
      const fileGone = error.code === "not_found" && message.files.length;
      const form = (instead ?? this.#root).querySelector(instead ? ".ub-editor" : ".ub-composer");
      if (fileGone) form?.dispatchEvent(new Event("unbroken:file-gone"));
      this.#fail(fileGone ? new Refusal(404, "file_gone") : error);
    }
  }

  #giveBack(message, draft = message.origin) {
    // An edit stays in its editor, and a regeneration has no text of its own.
    if (message.close() && message.origin.startsWith("draft:"))
      this.#composer.giveBack(message, draft);
  }

  async #resend(messages) {
    for (const message of messages) {
      const created = await message.resend().catch((error) => this.#fail(error));
      const here =
        message.origin === this.#composer.draft && !this.#thread.conversationId && !this.#thread.turns.length;
      if (!created) this.#giveBack(message);
      else if (here) {
        this.#composer.moveTo(created.conversationId);
        this.#open(created);
      }
      if (created) this.#feed.tell(created.conversationId, true);
    }
  }

  /** `retry` is given if the user is waiting for this load. */
  #loaded(failure, retry) {
    if (failure?.status === 404) {
      this.#list.refresh([this.#thread.conversationId]);
      this.#composer.moveTo(undefined);
      this.#open({});
      this.#fail(MISSING);
    } else if (retry) this.#fail(failure, retry);
  }

  #fail(error, retry) {
    if (!this.#locked) report(this.#root.querySelector(".ub-dock > [data-trouble]"), error, { retry });
  }

  /** The page is no longer its user's: show nothing of theirs, except a draft that they are still writing. */
  #lock(refusal, signedOut) {
    const mayReturn = refusal.code === "unauthenticated" && !signedOut;
    if (!mayReturn || !this.#composer.attended) this.#composer.hide();
    this.#locked = this.#root.toggleAttribute("data-locked", true);
    this.stop();
    this.#menus.closeAll();
    this.#list.clear();
    this.#thread.open();
    this.#address.forgetTitle();
    report(this.#root.querySelector(".ub-dock > [data-trouble]"), refusal, {
      then: mayReturn && "draft_kept",
    });
    if (!this.#ownPage || refusal.code === "unauthenticated") return;
    // Someone is signed in. A guest's conversations came along; another user's are not theirs to open.
    if (refusal.code === "other_caller" && settings.owner) location.replace(urlOf("chat"));
    else location.reload();
  }

  #update() {
    if (this.#locked) return;
    const { conversationId, branch, about, turns, free } = this.#thread;
    const readonly = Boolean(about.readonly);
    this.#thread.markTurns();
    this.#address.write({ conversationId, branch, title: about.title });
    this.#list.mark(conversationId);
    if (about.title || !conversationId) this.#feed.include(about.owner && conversationId);
    this.#root.toggleAttribute("data-empty", !conversationId && !turns.length);
    this.#root.toggleAttribute("data-busy", !free);
    this.#root.toggleAttribute("data-readonly", readonly);
    setText(
      this.#root.querySelector(".ub-readonly"),
      word(about.owner ? "others_chat" : "read_only", nameOf(about.owner)),
    );
    this.#composer.showStop(Boolean(this.#thread.live));
    this.#choice.follow(about.assistant, turns.at(-1)?.dataset.model);
    this.#turnActions.update();
  }
}

customElements.define(
  "unbroken-chat",
  class extends HTMLElement {
    #chat = null;

    connectedCallback() {
      // The answers inside must be set up first, if all this was inserted after the page loaded.
      customElements.upgrade(this);
      matchTone(this);
      (this.#chat ??= new Chat(this)).start();
    }

    disconnectedCallback() {
      this.#chat.stop();
    }
  },
);
