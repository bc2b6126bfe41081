// Vercel's AI SDK: /careful asks before it refunds, and /careless does not.
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { openai } = require("@ai-sdk/openai");
const { convertToModelMessages, stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const inputSchema = z.object({ order_id: z.number() });
const execute = async ({ order_id }) => {
  appendFileSync("refunds.log", `${order_id}\n`);
  return `paid back ${order_id}`;
};

createServer(async (request, response) => {
  if (request.method !== "POST") return response.end();
  const refund = tool({ inputSchema, execute, needsApproval: request.url === "/careful" });
  const tools = { get_order: tool({ inputSchema, execute: async () => "shipped" }), refund };
  const messages = await convertToModelMessages((await json(request)).messages);
  streamText({ model: openai.chat("m"), messages, tools, stopWhen: stepCountIs(5) }).pipeUIMessageStreamToResponse(response);
}).listen(Number(process.env.PORT), "127.0.0.1");
