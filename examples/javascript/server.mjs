// An agent that adds numbers, in two versions. The second forgets that a number can be negative.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

createServer(async (request, response) => {
  const { message = "" } = JSON.parse((await text(request)) || "{}");
  const numbers = String(message).match(request.url === "/v2" ? /\d+/g : /-?\d+/g) ?? [];
  const sum = [...numbers].reduce((total, number) => total + Number(number), 0);
  response.setHeader("content-type", "application/json");
  response.end(JSON.stringify({ reply: `The sum is ${sum}.` }));
}).listen(8913, "127.0.0.1");
