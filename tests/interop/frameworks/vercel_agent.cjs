// The shop on Vercel's AI SDK, with the script of shop.py for its model.
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { convertToModelMessages, simulateReadableStream, stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const usage = { inputTokens: { total: 10 }, outputTokens: { total: 5 } };
const finish = (unified) => ({ type: "finish", finishReason: { unified }, usage });
const text = (words) => [
  { type: "text-start", id: "t" },
  ...words.split(/(?= )/).map((delta) => ({ type: "text-delta", id: "t", delta })),
  { type: "text-end", id: "t" },
];

function decide(prompt) {
  const said = prompt.filter(({ role }) => role === "user").map(({ content }) => content[0].text);
  if (said.at(-1).includes("crash")) return [...text("Let me"), { type: "error", error: new Error("the model failed") }];
  const order = Number([...said.join(" ").matchAll(/order (\d+)/g)].at(-1)?.[1]);
  if (!order) return [...text("Which order do you mean?"), finish("stop")];
  const wantsRefund = said.at(-1).includes("Refund");
  if (prompt.at(-1).role === "tool") {
    return [...text(`Order ${order} ${wantsRefund ? "is refunded" : "has shipped"}.`), finish("stop")];
  }
  const toolName = wantsRefund || order === 666 ? "refund" : "get_order";
  const call = { type: "tool-call", toolCallId: "c1", toolName, input: JSON.stringify({ order_id: order }) };
  return [...text("Let me check."), call, finish("tool-calls")];
}

const model = {
  specificationVersion: "v3",
  provider: "script",
  modelId: "script",
  supportedUrls: {},
  doStream: async ({ prompt }) => ({ stream: simulateReadableStream({ chunks: decide(prompt) }) }),
};
const inputSchema = z.object({ order_id: z.number() });
const tools = {
  get_order: tool({ inputSchema, execute: async ({ order_id }) => ({ id: order_id, state: "shipped" }) }),
  refund: tool({ inputSchema, execute: async ({ order_id }) => ({ refunded: order_id }) }),
};

createServer(async (request, response) => {
  if (request.method !== "POST") return response.end();
  const messages = await convertToModelMessages((await json(request)).messages);
  streamText({ model, messages, tools, stopWhen: stepCountIs(3), onError() {} }).pipeUIMessageStreamToResponse(response);
}).listen(Number(process.env.PORT), "127.0.0.1");
