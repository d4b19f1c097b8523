// The files of a message that is being written, in the composer or in an edit.
// Each is remembered as `{key, draft, at, file}`, and its `file` has an `id` once the server has it.

import { onAction, part } from "../dom.js";
import { fileTile } from "../files.js";
import { fileUrl } from "../live/files.js";
import { Refusal, ask, request, settings } from "../live/server.js";
import { newKey } from "../live/storage.js";
import { report } from "../live/trouble.js";
import { upload } from "../live/upload.js";

const uploads = new Map(); // by key, those that this page began and has not finished: `{source, stop, sent, error}`

export const entriesOf = (memory, draft) =>
  memory
    .all("file:")
    .filter((entry) => entry.draft === draft)
    .sort((a, b) => a.at - b.at);

function forget(memory, { key }) {
  uploads.get(key)?.stop.abort();
  uploads.delete(key);
  memory.set(`file:${key}`, null);
}

export const discardFiles = (memory, draft) => entriesOf(memory, draft).forEach((each) => forget(memory, each));

export class Attachments {
  #form;
  #memory;
  #tray;
  #notices;
  #draft = null;

  constructor(form, memory) {
    this.#form = form;
    this.#memory = memory;
    this.#tray = form.querySelector(".ub-tray");
    this.#notices = form.querySelector(".ub-tray-notices");
    const picker = form.querySelector("[type=file]");
    picker.addEventListener("change", () => {
      this.#add([...picker.files]);
      picker.value = "";
    });
    form.addEventListener("unbroken:drop", ({ detail }) => this.#add(detail));
    form.addEventListener("unbroken:file-gone", () => this.#entries.forEach((entry) => this.#verify(entry)));
    form.addEventListener("paste", (event) => {
      const { files, types } = event.clipboardData;
      // Excel and Word put a picture of what was copied beside its text.
      if (!files.length || (types.includes("text/html") && types.includes("text/plain"))) return;
      event.preventDefault();
      this.#add([...files]);
    });
    onAction(form, {
      attach: () => picker.click(),
      detach: (button) => {
        const tile = button.closest("[data-key]");
        const heir = (tile.nextElementSibling ?? tile.previousElementSibling)?.querySelector("button");
        const { id } = memory.get(`file:${tile.dataset.key}`)?.file ?? {};
        // Only to free the quota sooner. The server keeps a file that a message has, and drops others by itself.
        if (id) request("DELETE", fileUrl(id)).catch(() => {});
        forget(memory, tile.dataset);
        this.#notices.replaceChildren();
        this.show();
        (heir ?? form.querySelector("[data-action=attach]")).focus();
      },
    });
  }

  get #entries() {
    return entriesOf(this.#memory, this.#draft);
  }

  get #uploading() {
    return Boolean(this.#tray.querySelector("[data-state=uploading]"));
  }

  /** Show this draft's files. */
  open(draft) {
    this.#draft = draft;
    this.#notices.replaceChildren();
    this.show();
  }

  /** Take the files along to another draft. */
  moveTo(draft) {
    for (const entry of this.#entries) this.#save({ ...entry, draft });
    this.#draft = draft;
    this.show();
  }

  /** Add files that the server has, unless the draft has them. */
  restore(files, draft = this.#draft) {
    const known = entriesOf(this.#memory, draft).map((entry) => entry.file.id);
    for (const file of files) if (!known.includes(file.id)) this.#append(file, draft);
    this.show();
  }

  /** The files to send. Null if the message would go without one that is shown; then this says why. */
  ready() {
    const files = this.#entries.map((entry) => entry.file);
    this.#notices.replaceChildren();
    this.show();
    if (this.#uploading) this.#tell(new Refusal(409, "uploading"));
    return files.every((file) => file.id) ? files : null;
  }

  #save(entry) {
    this.#memory.set(`file:${entry.key}`, entry);
  }

  #append(file, draft) {
    const entry = { key: newKey(), draft, at: (entriesOf(this.#memory, draft).at(-1)?.at ?? 0) + 1, file };
    this.#save(entry);
    return entry.key;
  }

  #add(sources) {
    const room = Math.max(settings.files.most - this.#entries.length, 0);
    this.#notices.replaceChildren();
    if (sources.length > room) this.#tell(new Refusal(400, "too_many_files"));
    for (const source of sources.slice(0, room))
      this.#upload(this.#append({ name: source.name, size: source.size }, this.#draft), source);
    this.#tray.scrollTop = this.#tray.scrollHeight;
    this.#form.querySelector("textarea").focus();
  }

  async #upload(key, source) {
    const attempt = { source, stop: new AbortController(), error: null, sent: 0 };
    uploads.set(key, attempt);
    this.show();
    try {
      const file = await upload(source, attempt.stop.signal, (sent) => {
        attempt.sent = sent;
        this.show();
      });
      const entry = this.#memory.get(`file:${key}`); // it may have been moved or removed meanwhile
      if (entry) this.#save({ ...entry, file });
      uploads.delete(key);
    } catch (error) {
      attempt.error = error;
      // One that can never be sent goes, and only the reason stays.
      const inView = this.#memory.get(`file:${key}`)?.draft === this.#draft;
      if (inView && error.passing === false && error.status !== 401) {
        forget(this.#memory, { key });
        this.#tell(error, source.name);
      }
    }
    this.show();
  }

  /** The server keeps a file that was never sent for a day. Mark this one if it has gone. */
  async #verify({ key, file: { id, ...file } }) {
    const reply = id && (await ask(fileUrl(id), {}).catch((error) => error));
    reply?.body?.cancel();
    const entry = this.#memory.get(`file:${key}`);
    if (entry && reply?.status === 404) this.#save({ ...entry, file });
    this.show();
  }

  #tell(error, file) {
    const slot = this.#notices.appendChild(part("slot"));
    slot.dataset.code = error.code;
    report(slot, error, { file });
  }

  /** Make the tray agree with what is remembered. */
  show() {
    const entries = this.#entries;
    const find = (root, key) => root.querySelector(`[data-key="${key}"]`);
    for (const each of this.#form.querySelectorAll("[data-key]"))
      if (!entries.some(({ key }) => key === each.dataset.key)) each.remove();
    for (const { key, file } of entries) {
      const attempt = uploads.get(key);
      const error = !file.id && (attempt ? attempt.error : new Refusal(400, "missing"));
      this.#draw(find(this.#tray, key) ?? this.#tray.appendChild(part("attachment")), key, file, error);
      const notice = find(this.#notices, key);
      if (!error) notice?.remove();
      else if (!notice) {
        const slot = this.#notices.appendChild(part("slot"));
        slot.dataset.key = key;
        report(slot, error, { file: file.name, retry: attempt && (() => this.#upload(key, attempt.source)) });
      }
    }
    if (!this.#uploading) this.#notices.querySelector("[data-code=uploading]")?.remove();
  }

  #draw(tile, key, file, error) {
    const state = file.id ? "ready" : error ? "failed" : "uploading";
    const [progress, button] = ["progress", "button"].map((tag) => tile.querySelector(tag));
    progress.value = uploads.get(key)?.sent ?? 0;
    if (tile.dataset.state === state) return;
    Object.assign(tile.dataset, { key, state });
    tile.firstElementChild.replaceWith(fileTile(file, file.id && fileUrl(file.id)));
    [progress.ariaLabel, button.ariaLabel] = [file.name, `${button.title} ${file.name}`];
  }
}

/** Files that are dropped on the chat go to the edit under the pointer, or else to the composer. */
export function takeDrops(root) {
  const formFor = ({ target }) => target.closest(".ub-editor") ?? root.querySelector(".ub-composer");
  const mark = (form) =>
    root
      .querySelectorAll(".ub-editor, .ub-composer")
      .forEach((each) => each.toggleAttribute("data-dropping", each === form));
  // Not a picture that is dragged within the page, which some browsers also call a file.
  const hasFiles = ({ dataTransfer }) => dataTransfer.types.includes("Files") && !dragsOwn;
  let dragsOwn = false;
  root.addEventListener("dragstart", () => (dragsOwn = true));
  root.addEventListener("dragend", () => (dragsOwn = false));
  root.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault(); // or the browser would leave the page for the file
    mark(formFor(event));
  });
  root.addEventListener("dragleave", () => mark(null));
  root.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    event.stopPropagation();
    mark(null);
    const detail = [...event.dataTransfer.files];
    if (formFor(event).checkVisibility()) formFor(event).dispatchEvent(new CustomEvent("unbroken:drop", { detail }));
  });
}
