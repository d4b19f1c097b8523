// Sends a file. `fetch` cannot tell how much of a request has gone, so this one is an XMLHttpRequest.

import { Refusal, ask, settings, urlOf } from "./server.js";

const PATIENCE_MS = 120_000; // without a byte sent; the server reads the file before it replies

/** Works as `fetch` does, and calls `onProgress` with the fraction that has been sent. */
function post(url, { body, headers, signal, onProgress }) {
  return new Promise((resolve, reject) => {
    const http = new XMLHttpRequest();
    let watchdog;
    const progressed = (fraction) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(() => http.abort(), PATIENCE_MS);
      onProgress(fraction);
    };
    signal.throwIfAborted();
    signal.addEventListener("abort", () => http.abort());
    http.upload.onprogress = ({ loaded, total }) => progressed(loaded / total);
    http.onloadend = () => {
      clearTimeout(watchdog);
      if (!http.status) return reject(new TypeError("the upload was cut off"));
      if (http.responseURL !== new URL(url, location).href) return reject(new Refusal(401, "redirected"));
      const retryAfter = { "Retry-After": http.getResponseHeader("Retry-After") ?? "" };
      resolve(new Response(http.response || null, { status: http.status, headers: retryAfter }));
    };
    http.open("POST", url);
    for (const [name, value] of Object.entries(headers)) http.setRequestHeader(name, value);
    progressed(0);
    http.send(body);
  });
}

let last = Promise.resolve();

/** The server's `{id, name, mediaType, size}` for a file. One at a time, to leave a connection for Stop. */
export async function upload(file, signal, onProgress) {
  if (file.size > settings.files.mostBytes) throw new Refusal(413, "over_limit");
  // For a folder, or a file that has since been moved, a browser would report a fault of the network.
  await file
    .slice(0, 1)
    .arrayBuffer()
    .catch(() => Promise.reject(new Refusal(400, "unopened")));
  const body = new FormData();
  body.append("file", file);
  const sending = last.then(() => ask(urlOf("files"), { body, signal, onProgress, send: post }));
  last = sending.catch(() => {});
  return (await sending).json();
}
