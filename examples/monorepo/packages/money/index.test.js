import assert from "node:assert/strict";
import { test } from "node:test";
import { euros } from "./index.js";

test("shows two decimals", () => assert.equal(euros(250), "€2.50"));
