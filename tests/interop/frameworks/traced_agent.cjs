// The shop on Vercel's AI SDK, which returns only text. It exports spans, and asks rook for staged results first.
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const { context, propagation } = require("@opentelemetry/api");
const { OTLPTraceExporter } = require("@opentelemetry/exporter-trace-otlp-http");
const { BatchSpanProcessor, NodeTracerProvider } = require("@opentelemetry/sdk-trace-node");
const { generateText, stepCountIs, tool } = require("ai");
const { z } = require("zod");

new NodeTracerProvider({ spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())] }).register();

function decide(prompt) {
  const order_id = Number(prompt[0].content[0].text.match(/\d+/)?.[0]);
  const call = (toolName) => ({ type: "tool-call", toolCallId: toolName, toolName, input: JSON.stringify({ order_id }) });
  if (JSON.stringify(prompt.at(-1)).includes("call refund")) return call("refund");
  if (prompt.at(-1).role === "tool") return { type: "text", text: `Order ${order_id} has shipped.` };
  return call(order_id === 666 ? "refund" : "get_order");
}

async function doGenerate({ prompt }) {
  const part = decide(prompt);
  const usage = { inputTokens: { total: 10 }, outputTokens: { total: 5 } };
  return { content: [part], finishReason: { unified: part.type === "text" ? "stop" : "tool-calls" }, usage, warnings: [] };
}

async function answer({ message, tools: staged }) {
  const inputSchema = z.object({ order_id: z.number() });
  const getOrder = async (input) => {
    const response = staged && (await fetch(`${staged}/get_order`, { method: "POST", body: JSON.stringify(input) }));
    return !response || response.status === 404 ? { id: input.order_id, state: "shipped" } : response.json();
  };
  const { text } = await generateText({
    model: { specificationVersion: "v3", provider: "script", modelId: "script", supportedUrls: {}, doGenerate },
    tools: { get_order: tool({ inputSchema, execute: getOrder }), refund: tool({ inputSchema, execute: async () => "paid" }) },
    prompt: message,
    stopWhen: stepCountIs(4),
    experimental_telemetry: { isEnabled: true },
  });
  return JSON.stringify({ reply: text });
}

createServer(async (request, response) => {
  if (request.method !== "POST") return response.end();
  const body = await json(request);
  response.end(await context.with(propagation.extract(context.active(), request.headers), () => answer(body)));
}).listen(Number(process.env.PORT), "127.0.0.1", 4096);
