// The view follows the text only while the reader is at the bottom.

const NEAR = 40;

export class Scroller {
  #box;
  #button;
  #following = true;
  #top = 0;

  constructor(box, button) {
    this.#box = box;
    this.#button = button;
    box.addEventListener("scroll", () => this.#noteScroll(), { passive: true });
    const resized = new ResizeObserver(() => {
      this.#noteScroll();
      if (this.#following) this.toLatest();
    });
    resized.observe(box);
    resized.observe(box.firstElementChild);
  }

  get #below() {
    return this.#box.scrollHeight - this.#box.clientHeight - this.#box.scrollTop;
  }

  #noteScroll() {
    const moved = this.#box.scrollTop - this.#top;
    this.#top += moved;
    // Content that shrinks also moves the view up, but leaves it at the bottom.
    if (moved < 0) this.#following = this.#below < 2;
    else if (moved > 0 && this.#below < NEAR) this.#following = true;
    this.#button.hidden = this.#following || this.#below < NEAR;
  }

  toLatest() {
    this.#following = this.#button.hidden = true;
    this.#box.scrollTop = this.#box.scrollHeight;
    this.#top = this.#box.scrollTop;
  }

  /** Stop following, so that what the reader has just opened or chosen stays where it is. */
  hold() {
    this.#following = false;
  }

  /** Scroll so that the element is at this height on the screen, and stay there. */
  put(element, top) {
    this.#box.scrollTop += element.getBoundingClientRect().top - top;
    this.#top = this.#box.scrollTop;
    this.hold();
  }

  /** Make a change above `anchor` without moving it on the screen. */
  keeping(anchor, change) {
    const before = anchor.getBoundingClientRect().top;
    change();
    this.#box.scrollTop += anchor.getBoundingClientRect().top - before;
  }
}
