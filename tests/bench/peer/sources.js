import { once } from "node:events";
import http from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import OpenAI from "openai";

const { MODEL_URL } = process.env;
const openai = new OpenAI({ baseURL: MODEL_URL, apiKey: "unused" });

// The usual way: the openai SDK, and a piece for each token.
export async function* peer(request) {
  for await (const chunk of await openai.chat.completions.create(request)) yield chunk.choices[0].delta.content;
}

// No SDK, and the socket is left unread for a moment after each piece, as Unbroken leaves it.
export async function* tuned(request) {
  const sent = http.request(`${MODEL_URL}/chat/completions`, { method: "POST" }).end(JSON.stringify(request));
  const [reply] = await once(sent, "response");
  const { socket } = reply;
  let rest = "";
  for await (const data of reply.setEncoding("utf8")) {
    const lines = (rest + data).split("\n\n");
    rest = lines.pop();
    const chunks = lines.filter((line) => line.startsWith("data: {")).map((line) => JSON.parse(line.slice(6)));
    const text = chunks.map((chunk) => chunk.choices[0].delta.content ?? "").join("");
    const rests = text && !reply.complete;
    // `pause` would not do: Node goes on reading into its own buffer, and wakes for each token.
    if (rests) socket._handle?.readStop();
    const rested = rests && sleep(120);
    yield text;
    await rested;
    if (rests) socket._handle?.readStart();
  }
}
