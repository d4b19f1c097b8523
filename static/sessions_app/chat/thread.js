// The turns of the open conversation. The server renders them; a turn that is here stays untouched.

import { part } from "../dom.js";
import { isOver } from "../reducer.js";
import { urlOf } from "../live/server.js";
import { createSession } from "./create.js";
import htmx, { onReply } from "./htmx.js";

const MOST_NAMED = 40; // turns that a request says the page has

export const answerOf = (turn) => turn?.querySelector("unbroken-answer");

export class Thread {
  #column;
  #root;
  #earlier;
  #scroller;
  #listener;
  #wanted = null; // a session whose branch is being loaded
  #sending = null;
  #visit = 0; // counts the conversations opened

  /** `listener` has `changed()`, `created({conversationId, isNew, shown})` and `loaded(failure)`. */
  constructor(column, scroller, listener) {
    this.#column = column;
    this.#root = column.querySelector(".ub-thread");
    this.#earlier = column.querySelector(".ub-earlier");
    this.#scroller = scroller;
    this.#listener = listener;
    onReply(column, (failure) => listener.loaded(failure));
    column.addEventListener("unbroken:merge", ({ detail }) => this.#merge(detail.firstElementChild));
    this.#earlier.addEventListener("unbroken:merge", ({ detail }) => this.#prepend(detail.firstElementChild));
    const watch = ([{ isIntersecting }]) => isIntersecting && this.loadEarlier();
    new IntersectionObserver(watch, { root: column.parentElement, rootMargin: "400px" }).observe(
      this.#earlier,
    );
  }

  get conversationId() {
    return this.#root.dataset.conversation;
  }

  get title() {
    return this.#root.dataset.title;
  }

  get turns() {
    return [...this.#root.querySelectorAll(".ub-turn")];
  }

  /** The last session shown, unless it is the conversation's newest, which is shown by default. */
  get branch() {
    const last = this.#wanted ?? this.turns.at(-1)?.dataset.turn;
    return last === this.#root.dataset.newest ? undefined : last;
  }

  /** The answer that has not ended, if there is one. */
  get live() {
    const answer = answerOf(this.turns.at(-1));
    return answer && !isOver(answer.state) && answer.state.connection.reason !== "gone" ? answer : null;
  }

  /** Whether a message can be sent: the server itself waits for an answer that is stopping, and stops one that waits. */
  get free() {
    const state = this.live?.state;
    return !state || state.cancelWanted || ["waiting", "cancelling"].includes(state.answer?.phase);
  }

  open(conversationId, branch) {
    this.#visit++;
    this.#dropRequests();
    for (const turn of this.turns) turn.remove();
    for (const name of ["conversation", "title", "newest"]) delete this.#root.dataset[name];
    if (conversationId) this.#root.dataset.conversation = conversationId;
    this.#earlier.hidden = true;
    this.#sending = null;
    this.#wanted = branch;
    this.#scroller.toLatest();
    return this.refresh();
  }

  switchTo(sessionId) {
    this.#wanted = sessionId;
    return this.refresh();
  }

  async refresh() {
    if (!this.conversationId || this.#sending) return;
    await this.#load(this.#column, {
      branch: this.branch ?? "",
      newest: this.#root.dataset.newest ?? "",
      have: this.turns
        .slice(-MOST_NAMED)
        .flatMap((turn) => turn.dataset.number ?? [])
        .join(),
    });
  }

  loadEarlier() {
    const until = this.turns[0]?.dataset.parent;
    if (until) this.#load(this.#earlier, { until });
  }

  #load(source, values) {
    return htmx.ajax("GET", urlOf("chat_thread", this.conversationId), { source, values, swap: "merge" });
  }

  #dropRequests() {
    for (const source of [this.#column, this.#earlier]) htmx.trigger(source, "htmx:abort", {}, false);
  }

  #prepend(incoming) {
    const [first] = this.turns;
    const turns = [...incoming.querySelectorAll(".ub-turn")];
    if (turns.at(-1).dataset.turn !== first?.dataset.parent) return;
    this.#scroller.keeping(first, () => {
      first.before(...turns);
      this.#earlier.hidden = !turns[0].dataset.parent;
    });
  }

  #merge(incoming) {
    const here = new Map(this.turns.map((turn) => [turn.dataset.turn, turn]));
    const turns = [...incoming.querySelectorAll(".ub-turn")];
    let last = here.get(turns[0].dataset.parent) ?? this.#earlier;
    for (const turn of turns) {
      const known = here.get(turn.dataset.turn);
      if (known) {
        Object.assign(known.dataset, turn.dataset);
        const [old, fresh] = [known, turn].map((each) => each.querySelector(".ub-switcher"));
        if (old.textContent !== fresh.textContent) old.replaceWith(fresh);
        while (last.nextElementSibling !== known) last.nextElementSibling.remove();
      } else last.after(turn);
      last = known ?? turn;
    }
    while (last.nextElementSibling) last.nextElementSibling.remove();
    this.#earlier.hidden = !this.turns[0].dataset.parent;
    Object.assign(this.#root.dataset, incoming.dataset);
    this.#wanted = null;
    this.#listener.changed();
  }

  /** Ask at the end of the thread, or `instead` of a turn. The turn shows at once, and goes again if this throws. */
  async send(prompt, model, instead) {
    const [visit, before, stopping, earlierSend] = [this.#visit, this.turns, this.live, this.#sending];
    const replaced = instead ? before.slice(before.indexOf(instead)) : [];
    const turn = part("turn");
    turn.querySelector(".ub-bubble").textContent = prompt;
    this.#dropRequests();
    this.#wanted = null;
    for (const each of replaced) each.remove();
    this.#root.append(turn);
    this.#scroller.toLatest();

    const create = async (conversationId) => {
      conversationId = (await earlierSend)?.conversationId ?? conversationId;
      // The server must have heard of a Stop before it gets the next message.
      if (stopping?.state.cancelWanted) await stopping.requestStop();
      const parentId = instead ? instead.dataset.parent || null : answerOf(before.at(-1))?.sessionId;
      const origin = instead?.dataset.turn ?? conversationId ?? "new";
      const created = await createSession(origin, { prompt, model, conversationId, parentId });
      const sameVisit = visit === this.#visit;
      // A repeated attempt gives a session that the feed may have brought here already.
      if (this.#root.querySelector(`[data-turn="${created.id}"]`)) turn.remove();
      Object.assign(turn.dataset, { turn: created.id, parent: parentId ?? "" });
      answerOf(turn).begin(created.id);
      if (sameVisit)
        Object.assign(this.#root.dataset, { conversation: created.conversationId, newest: created.id });
      return { ...created, isNew: !conversationId, shown: sameVisit };
    };
    const sending = (this.#sending = create(this.conversationId));
    this.#listener.changed();
    let created;
    try {
      created = await sending;
    } catch (error) {
      turn.remove();
      if (visit === this.#visit) this.#root.append(...replaced);
      throw error;
    } finally {
      if (this.#sending === sending) this.#sending = null;
      if (created) this.#listener.created(created);
      else this.refresh();
      this.#listener.changed();
    }
  }
}
