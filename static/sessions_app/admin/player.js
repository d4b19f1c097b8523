// A slider over a log: at each position, the chat page's own reducer and view show the answer so far.

import { EMPTY_ANSWER } from "../fold.js";
import { initialState, reduce } from "../reducer.js";

const CHECKPOINT_EVENTS = 250;
const LONGEST_PAUSE_MS = 3000;

/** The reducer would wait for a missing event to be sent again. In a stored log, it never will be. */
function after({ answer, ...rest }, event) {
  const lastEventId = String(event.id - 1);
  return reduce({ ...rest, answer: { ...(answer ?? EMPTY_ANSWER), lastEventId } }, { type: "event", event });
}

export class Player {
  #events = [];
  #checkpoints = [initialState()];
  #show;
  #slider;
  #button;
  #caption;
  #timer = null;

  constructor(controls, show) {
    this.#show = show;
    [this.#button, this.#slider, this.#caption] = controls.children;
    this.#slider.addEventListener("input", () => {
      this.#pause();
      this.#seek(this.#position);
    });
    this.#button.addEventListener("click", () => (this.#timer ? this.#pause() : this.#play()));
  }

  /** The id of the last event. In a damaged log, that is not their number. */
  get cursor() {
    return this.#events.at(-1)?.id ?? 0;
  }

  get #count() {
    return this.#events.length;
  }

  get #position() {
    return this.#slider.valueAsNumber;
  }

  /** Add events. A slider that is at the end stays at the end. */
  extend(events) {
    const following = this.#position >= this.#count;
    this.#events = this.#events.concat(events);
    this.#slider.max = this.#count;
    this.#slider.parentElement.hidden = false;
    this.#seek(following ? this.#count : this.#position);
  }

  #stateAt(position) {
    const checkpoint = Math.min(Math.floor(position / CHECKPOINT_EVENTS), this.#checkpoints.length - 1);
    let state = this.#checkpoints[checkpoint];
    for (let applied = checkpoint * CHECKPOINT_EVENTS; applied < position;) {
      state = after(state, this.#events[applied++]);
      if (applied % CHECKPOINT_EVENTS === 0) this.#checkpoints[applied / CHECKPOINT_EVENTS] = state;
    }
    return state;
  }

  #seek(position) {
    const seconds = (this.#events[position - 1].at - this.#events[0].at) / 1000;
    this.#slider.value = position;
    this.#caption.value =
      this.#slider.ariaValueText = `event ${position} of ${this.#count}, at ${seconds.toFixed(1)} s`;
    this.#show(() => this.#stateAt(position));
  }

  #play() {
    if (this.#position >= this.#count) this.#seek(1);
    this.#button.textContent = "Pause";
    let reached = performance.now(); // when the event at the slider was due
    const gapAfter = (position) =>
      Math.min(LONGEST_PAUSE_MS, this.#events[position].at - this.#events[position - 1].at);
    const advance = () => {
      let position = this.#position;
      while (position < this.#count && reached + gapAfter(position) <= performance.now())
        reached += gapAfter(position++);
      this.#seek(position);
      if (position < this.#count)
        this.#timer = setTimeout(advance, reached + gapAfter(position) - performance.now());
      else this.#pause();
    };
    advance();
  }

  #pause() {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#button.textContent = "Play";
  }
}
