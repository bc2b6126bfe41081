// An agent on the MCP SDK's own client: it calls `echo` with its goal on the server that its config names.
const { Client } = require("@modelcontextprotocol/sdk/client/index.js");
const { StdioClientTransport } = require("@modelcontextprotocol/sdk/client/stdio.js");

async function main([config, message]) {
  const client = new Client({ name: "agent", version: "1" });
  await client.connect(new StdioClientTransport(require(config).mcpServers.everything));
  await client.listTools();
  console.log((await client.callTool({ name: "echo", arguments: { message } })).content[0].text);
  await client.close();
}

main(process.argv.slice(2));
