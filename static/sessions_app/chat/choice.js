// Who answers: the assistant and its model. A conversation keeps its assistant, and its last model unless another is picked.

import { showOnly } from "../dom.js";
import { browserMemory } from "../live/storage.js";

function pick(select, value) {
  if (select && [...select.options].some((option) => option.value === value)) select.value = value;
}

export class Choice {
  #root;
  #assistants;
  #assistant;
  #followsThread = true;

  constructor(root) {
    this.#root = root;
    this.#assistants = root.querySelector(".ub-assistants");
    this.#assistants?.addEventListener("change", () => {
      browserMemory.set("assistant", this.#assistants.value);
      this.reset();
    });
    for (const models of root.querySelectorAll(".ub-model")) {
      models.addEventListener("change", () => {
        browserMemory.set(`model${this.#assistant}`, models.value);
        this.keep();
        this.#show(this.#assistant);
      });
    }
    this.reset();
  }

  get #models() {
    return this.#root.querySelector(`.ub-model[data-for-assistant="${CSS.escape(this.#assistant)}"]`);
  }

  /** What a message says of this. */
  get fields() {
    return { assistant: this.#assistant || undefined, model: this.#models?.value || undefined };
  }

  /** Go back to what the user last picked for a new conversation. */
  reset() {
    this.#followsThread = true;
    pick(this.#assistants, browserMemory.get("assistant"));
    this.#assistant = this.#assistants?.value ?? this.#root.dataset.assistant;
    pick(this.#models, browserMemory.get(`model${this.#assistant}`));
    this.#show(this.#assistant);
  }

  /** The user has picked or used this model, so the thread no longer changes it. */
  keep() {
    this.#followsThread = false;
  }

  follow(assistant = this.#assistant, model) {
    this.#assistant = assistant;
    if (this.#followsThread) pick(this.#models, model);
    this.#show(assistant);
  }

  #show(assistant) {
    showOnly(this.#root, "data-for-assistant", assistant);
    const { demo, continues } = this.#models?.selectedOptions[0]?.dataset ?? {};
    this.#root.toggleAttribute("data-continues", continues !== undefined);
    showOnly(this.#root.querySelector(".ub-dock"), "data-for", demo === undefined ? "model" : "demo");
  }
}
