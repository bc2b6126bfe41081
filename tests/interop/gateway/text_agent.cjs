// The shop of text_agent.py, on Vercel's AI SDK.
const { appendFileSync } = require("node:fs");
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { openai } = require("@ai-sdk/openai");
const { stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const inputSchema = z.object({ order_id: z.number() });
const refund = async ({ order_id }) => {
  appendFileSync("refunds.log", `${order_id}\n`);
  return `paid back ${order_id}`;
};
const tools = { get_order: tool({ inputSchema, execute: async () => process.env.STATE }), refund: tool({ inputSchema, execute: refund }) };
const histories = new Map();

createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
  if (request.method !== "POST") return response.end();
  const { message, session } = await json(request);
  const messages = [...(histories.get(session) ?? []), { role: "user", content: message }];
  const system = `${process.env.PROMPT} It is ${new Date().toISOString()}.`;
  try {
    const result = streamText({ model: openai("m"), system, messages, tools, stopWhen: stepCountIs(5), onError() {} });
    histories.set(session, [...messages, ...(await result.response).messages]);
    response.end(JSON.stringify({ reply: await result.text }));
  } catch {
    response.writeHead(500).end();
  }
}).listen(Number(process.env.PORT), "127.0.0.1", 1024);
