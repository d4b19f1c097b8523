// How a file looks, in a draft, on a turn and in an answer.

import { part } from "./dom.js";

/** A size such as "1.5 MB", in powers of 1024 as the limits are. */
export function sizeOf(bytes) {
  const power = Math.min(Math.floor(Math.log2(bytes || 1) / 10), 3);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KB", "MB", "GB"][power]}`;
}

/** A file's name and size, or its picture. With a `url`, it is a link to the file. */
export function fileTile({ name, mediaType, size }, url) {
  const tile = part("file");
  const picture = tile.querySelector("img");
  tile.title = tile.querySelector("bdi").textContent = name;
  tile.querySelector("small").textContent = sizeOf(size);
  if (url) Object.assign(tile, { href: url }).dataset.action = "open-file";
  if (!url || !/^image\/(png|jpeg|gif|webp)$/.test(mediaType)) picture.remove();
  else Object.assign(picture, { alt: name, src: url, onerror: () => picture.remove() });
  return tile;
}
