// A resumable answer as Node's users write it: Express, with each piece of text added to a Redis Stream
// and then sent. The argument chooses where the pieces come from.
import express from "express";
import { createClient } from "redis";
import * as sources from "./sources.js";

const { PORT, REDIS_URL } = process.env;
const redis = await createClient({ url: REDIS_URL }).connect();
const pieces = sources[process.argv[2]];
const live = new Map();

async function produce(id, prompt) {
  const { frames, readers } = live.get(id);
  async function emit(event) {
    const number = String(frames.length + 1);
    const frame = `id: ${number}\nevent: ai\ndata: ${JSON.stringify({ id: number, ...event })}\n\n`;
    await redis.xAdd(id, "*", { frame });
    frames.push(frame);
    for (const reader of readers) reader.write(frame);
  }
  await emit({ type: "start" });
  const request = { model: "paced", messages: [{ role: "user", content: prompt }], stream: true };
  for await (const delta of pieces(request)) if (delta) await emit({ type: "text_delta", delta });
  await emit({ type: "done" });
  live.delete(id);
  for (const reader of readers) reader.end();
}

const app = express();
app.get("/healthz", (request, response) => response.end());
app.post("/sessions", express.json(), (request, response) => {
  const id = crypto.randomUUID();
  live.set(id, { frames: [], readers: [] });
  produce(id, request.body.prompt);
  response.status(201).json({ id });
});
app.get("/sessions/:id/stream", async ({ params: { id } }, response) => {
  response.type("text/event-stream");
  const answer = live.get(id);
  if (answer) {
    response.write(answer.frames.join(""));
    answer.readers.push(response);
  } else {
    const stored = await redis.xRange(id, "-", "+");
    response.end(stored.map(({ message }) => message.frame).join(""));
  }
});
app.listen(Number(PORT), "127.0.0.1", 4096);
