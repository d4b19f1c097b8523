// Runs each line of JSON on stdin as the body of an async function, and prints its result as one.
import { createInterface } from "node:readline";
import { HttpAgent } from "@ag-ui/client";
import { Chat } from "@ai-sdk/react";
import { DefaultChatTransport, lastAssistantMessageIsCompleteWithToolCalls, validateUIMessages } from "ai";
import { createElement } from "react";
import renderer from "react-test-renderer";
import { z } from "zod";
import { UnbrokenAgent } from "./agent.js";
import { openChat, useUnbrokenChat } from "./chat.js";

const sleep = () => new Promise((resolve) => setTimeout(resolve, 5));

async function until(condition) {
  const deadline = Date.now() + 60_000;
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`timed out waiting for ${condition}`);
    await sleep();
  }
}

/** A page with the manual's hook on it: `page.hook` is what the last render got. */
async function mount(options) {
  const page = await openChat(options);
  // The hook resumes as it mounts; `page.resumed` is the end of that request.
  const resume = page.chat.resumeStream;
  page.chat.resumeStream = () => (page.resumed = resume());
  page.finished = 0;
  const { onFinish } = page.chat;
  page.chat.onFinish = (ending) => (page.finished++, onFinish(ending));
  const Page = () => ((page.hook = useUnbrokenChat(page)), null);
  page.root = renderer.create(createElement(Page));
  await until(() => page.resumed);
  return page;
}

/** A client's `fetch` that replies with these streams in turn. */
const replying = (streams) => async () =>
  new Response(streams.shift(), { headers: { "Content-Type": "text/event-stream" } });

/** CopilotKit is slow to load, and few tests need it. */
const openCopilot = async (options) => (await import("./copilot.js")).openCopilot(options);

const scope = {
  Chat, DefaultChatTransport, HttpAgent, UnbrokenAgent, mount, openChat, replying, until, validateUIMessages,
  lastAssistantMessageIsCompleteWithToolCalls, openCopilot, z,
  kept: {},
};
const AsyncFunction = (async () => {}).constructor;
console.log = console.error;

for await (const line of createInterface({ input: process.stdin })) {
  const { code, values } = JSON.parse(line);
  const names = { ...scope, ...values, it: scope.kept[values.name] };
  let reply;
  try {
    reply = { value: await new AsyncFunction(...Object.keys(names), code)(...Object.values(names)) };
  } catch (error) {
    reply = { error: error.stack ?? String(error) };
  }
  process.stdout.write(`${JSON.stringify(reply)}\n`);
}
process.exit();
