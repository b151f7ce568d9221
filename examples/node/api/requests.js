import assert from "node:assert/strict";
import { test } from "node:test";

const server = `http://127.0.0.1:${process.env.PORT}`;

test("answers with the slug", async () => {
  const response = await fetch(`${server}/?title=Hello+World`);
  assert.equal(await response.text(), "hello-world");
});

test("refuses a request without a title", async () => {
  assert.equal((await fetch(server)).status, 400);
});
