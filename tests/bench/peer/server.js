// The fastest resumable design that we know of, written as its users write it: Express and the
// openai SDK, with each token added to a Redis Stream and then sent.
import express from "express";
import OpenAI from "openai";
import { createClient } from "redis";

const { PORT, MODEL_URL, REDIS_URL } = process.env;
const redis = await createClient({ url: REDIS_URL }).connect();
const openai = new OpenAI({ baseURL: MODEL_URL, apiKey: "unused" });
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
  const messages = [{ role: "user", content: prompt }];
  for await (const chunk of await openai.chat.completions.create({ model: "paced", messages, stream: true })) {
    const delta = chunk.choices[0].delta.content;
    if (delta) await emit({ type: "text_delta", delta });
  }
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
