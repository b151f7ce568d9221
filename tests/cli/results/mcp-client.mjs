// Usage: mcp-client.mjs GENERATION BINARY CALLS. Prints the server's tools and its answers.

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as FirstClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as FirstTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const [generation, command, calls] = process.argv.slice(2);
const identity = { name: "lab", version: "1" };
const server = { command, args: ["mcp"] };

/** @returns {Promise<Client | FirstClient>} */
async function connect() {
  if (generation === "1") {
    const first = new FirstClient(identity);
    await first.connect(new FirstTransport(server));
    return first;
  }
  const second = new Client(identity);
  await second.connect(new StdioClientTransport(server));
  return second;
}

const client = await connect();
const { tools } = await client.listTools();
/** @type {{name: string, arguments: Record<string, unknown>}[]} */
const requests = JSON.parse(calls);
const results = await Promise.all(requests.map((request) => client.callTool(request)));
console.log(JSON.stringify({ name: client.getServerVersion()?.name, tools, results }));
await client.close();
