import { createServer } from "node:http";
import { slug } from "./slug.js";

createServer((request, response) => {
  const url = new URL(request.url ?? "/", "http://localhost");
  const title = url.searchParams.get("title");
  if (url.pathname === "/health") response.end("ok");
  else if (title) response.end(slug(title));
  else response.writeHead(400).end("a title is required");
}).listen(Number(process.env.PORT ?? 3000), "127.0.0.1");
