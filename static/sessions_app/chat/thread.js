// The turns of the open conversation. The server renders them; a turn that is here stays untouched.

import { part } from "../dom.js";
import { isOver } from "../reducer.js";
import { urlOf } from "../live/server.js";
import { requestStop } from "../live/stops.js";
import htmx, { onReply } from "./htmx.js";

const MOST_NAMED = 40; // turns that a request says the page has

export const answerOf = (turn) => turn?.querySelector("unbroken-answer");
export const promptOf = (turn) => turn.querySelector(".ub-bubble").textContent;
const filesOf = (turn) => turn.querySelector("unbroken-files").files;
export const contentOf = (turn) => ({ prompt: promptOf(turn), files: filesOf(turn) });

const turnsIn = (element) => [...element.querySelectorAll(".ub-turn")];
const isStopping = ({ state }) => state.cancelWanted || state.answer?.phase === "cancelling";

/** Whether a new message may take the place of this answer: it waits for nobody but the user. */
const waitsForUser = ({ state: { answer } }) =>
  answer?.phase === "waiting" &&
  !answer.parts.some((each) => each.status === "awaiting_approval" && each.approver);

export class Thread {
  #column;
  #root;
  #earlier;
  #scroller;
  #listener;
  #wanted = null; // a session whose branch is being loaded
  #gathered = null; // the end of that branch, while the turns that lead to it are loading
  #awaited = false; // the user asked for what is loading, as opposed to a refresh
  #sending = null;
  #visit = 0; // counts the conversations opened

  /** `listener` has `changed()`, `created({conversationId, isNew, shown})` and `loaded(failure, retry)`. */
  constructor(column, scroller, listener) {
    this.#column = column;
    this.#root = column.querySelector(".ub-thread");
    this.#earlier = column.querySelector(".ub-earlier");
    this.#scroller = scroller;
    this.#listener = listener;
    onReply(column, (failure) => this.#loaded(failure));
    onReply(this.#earlier, (failure) => listener.loaded(failure, () => this.loadEarlier()));
    column.addEventListener("unbroken:merge", ({ detail }) => this.#gather(detail.firstElementChild));
    this.#earlier.addEventListener("unbroken:merge", ({ detail }) => this.#prepend(detail.firstElementChild));
    const watch = ([{ isIntersecting }]) => isIntersecting && this.loadEarlier();
    new IntersectionObserver(watch, { root: column.parentElement, rootMargin: "400px" }).observe(
      this.#earlier,
    );
  }

  get conversationId() {
    return this.#root.dataset.conversation;
  }

  /** What the server says of the conversation: `title`, `assistant`, `readonly`, and another's `owner`. */
  get about() {
    return this.#root.dataset;
  }

  get turns() {
    return turnsIn(this.#root);
  }

  /** The last session shown, unless it is the conversation's newest, which is shown by default. */
  get branch() {
    const last = this.#wanted ?? this.turns.at(-1)?.dataset.turn;
    return last === this.about.newest ? undefined : last;
  }

  /** The answers that have not ended: the one that runs, and then those that are queued. */
  get #unended() {
    const isLive = ({ state }) => state && !isOver(state) && state.connection.reason !== "gone";
    return this.turns.map(answerOf).filter(isLive);
  }

  /** The answer that Stop would stop, or else the one that is stopping. */
  get live() {
    const unended = this.#unended;
    return unended.find((each) => !isStopping(each) && !each.closest("[data-queued]")) ?? unended[0];
  }

  /** Whether a message would be answered next: the server waits for an answer that is stopping, and stops one that waits. */
  get free() {
    const going = this.#unended.filter((each) => !isStopping(each));
    return !going.length || (going.length === 1 && waitsForUser(going[0]));
  }

  /** Mark the turns that wait behind another answer, the next of them, and the last turn in view. */
  markTurns() {
    const going = this.#unended.filter((each) => !isStopping(each));
    const last = this.turns.findLast((turn) => !answerOf(turn).state?.answer?.takenBack);
    for (const turn of this.turns) {
      const place = turn.hasAttribute("data-never-queued") ? 0 : going.indexOf(answerOf(turn));
      const released = place === 0 && turn.hasAttribute("data-queued");
      turn.toggleAttribute("data-queued", place > 0);
      turn.toggleAttribute("data-next", place === 1);
      turn.toggleAttribute("data-last", turn === last);
      if (released) answerOf(turn).leaveQueue();
    }
  }

  open(conversationId, branch) {
    this.#visit++;
    this.#dropRequests();
    for (const turn of this.turns) turn.remove();
    for (const name of Object.keys(this.about)) delete this.about[name];
    if (conversationId) this.about.conversation = conversationId;
    this.#earlier.hidden = true;
    this.#sending = null;
    this.#scroller.toLatest();
    this.switchTo(branch);
  }

  switchTo(sessionId) {
    this.#wanted = sessionId;
    this.#awaited = Boolean(this.conversationId);
    this.refresh();
  }

  refresh() {
    if (!this.conversationId || this.#sending) return;
    this.#gathered = null;
    this.#load(this.#column, {
      branch: this.branch ?? "",
      newest: this.about.newest ?? "",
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
    htmx.ajax("GET", urlOf("chat_thread", this.conversationId), { source, values, swap: "merge" });
  }

  #loaded(failure) {
    if (!failure && this.#gathered)
      return this.#load(this.#column, { until: turnsIn(this.#gathered)[0].dataset.parent });
    const [wanted, awaited] = [this.#wanted, this.#awaited];
    // A switch that failed is given up, or a later refresh would change the branch unasked.
    if (this.turns.length) [this.#wanted, this.#awaited] = [null, false];
    this.#listener.loaded(failure, awaited && (() => this.switchTo(wanted)));
  }

  #dropRequests() {
    this.#gathered = null;
    for (const source of [this.#column, this.#earlier]) htmx.trigger(source, "htmx:abort", {});
  }

  #prepend(incoming) {
    const [first] = this.turns;
    const turns = turnsIn(incoming);
    if (turns.at(-1).dataset.turn !== first?.dataset.parent) return;
    this.#scroller.keeping(first, () => {
      first.before(...turns);
      this.#earlier.hidden = !turns[0].dataset.parent;
    });
    this.#listener.changed();
  }

  /** A branch comes from its end, a page at a time. Show it once it reaches the turn that the reader is at. */
  #gather(incoming) {
    if (this.#gathered) turnsIn(this.#gathered)[0].before(...turnsIn(incoming));
    const branch = this.#gathered ?? incoming;
    const { parent } = turnsIn(branch)[0].dataset;
    const holds = (element, id) => element.querySelector(`[data-turn="${id}"]`);
    const joins = !parent || holds(this.#root, parent) || holds(branch, this.#wanted);
    this.#gathered = this.#wanted && this.turns.length && !joins ? branch : null;
    if (!this.#gathered) this.#merge(branch);
  }

  #merge(incoming) {
    const here = new Map(this.turns.map((turn) => [turn.dataset.turn, turn]));
    const turns = turnsIn(incoming);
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
    Object.assign(this.about, incoming.dataset);
    this.#wanted = null;
    this.#listener.changed();
  }

  /**
   * Ask at the end of the thread, or `instead` of a turn. `fields` go into the request.
   * The turn shows at once, and goes again if this throws.
   */
  async send(message, fields, instead) {
    const [visit, before, earlierSend, free] = [this.#visit, this.turns, this.#sending, this.free];
    const stopping = this.#unended.filter(({ state }) => state.cancelWanted);
    const replaced = instead ? before.slice(before.indexOf(instead)) : [];
    const turn = this.#showAtOnce(message, replaced, free);

    const create = async (conversationId) => {
      conversationId = (await earlierSend)?.conversationId ?? conversationId;
      // The server must have heard of a Stop before it gets the next message.
      for (const answer of stopping) await requestStop(answer.sessionId);
      const last = before.at(-1);
      const parentId = instead ? instead.dataset.parent || null : last?.dataset.turn;
      // If an attempt that got no reply did arrive, the thread may end in it by now.
      const arrived = !instead && last && promptOf(last) === message.prompt;
      const files = message.files.length ? message.files.map(({ id }) => id) : undefined;
      const content = fields.continues ? {} : { prompt: message.prompt, files };
      const body = { ...fields, ...content, conversationId, parentId, whenBusy: free ? undefined : "queue" };
      const created = await message.send(body, arrived ? [parentId, last.dataset.parent] : [parentId]);
      const shown = visit === this.#visit;
      if (this.#root.querySelector(`[data-turn="${created.id}"]`)) turn.remove();
      Object.assign(turn.dataset, { turn: created.id, parent: parentId ?? "" });
      answerOf(turn).begin(created.id);
      if (shown) Object.assign(this.about, { conversation: created.conversationId, newest: created.id });
      return { ...created, isNew: !conversationId, shown };
    };
    const sending = (this.#sending = create(this.conversationId));
    this.#listener.changed();
    let created;
    try {
      created = await sending;
    } catch (error) {
      turn.remove();
      if (turn.hasAttribute("data-given-back")) message.close(); // or its text would come back twice
      if (visit === this.#visit) this.#root.append(...replaced);
      throw error;
    } finally {
      if (this.#sending === sending) this.#sending = null;
      if (created) this.#listener.created(created);
      else this.refresh();
      this.#listener.changed();
    }
  }

  #showAtOnce(message, replaced, free) {
    const turn = part("turn");
    turn.querySelector(".ub-bubble").textContent = message.prompt;
    turn.querySelector("unbroken-files").dataset.files = JSON.stringify(message.files);
    turn.toggleAttribute("data-never-queued", free);
    turn.addEventListener("unbroken:phase", ({ target }) => target.state.cancelWanted && message.wantStop());
    this.#dropRequests();
    this.#wanted = null;
    for (const each of replaced) each.remove();
    this.#root.append(turn);
    this.#scroller.toLatest();
    return turn;
  }
}
