import assert from "node:assert/strict";
import { test } from "node:test";
import { total } from "./index.js";

test("adds up its lines", () => assert.equal(total([{ cents: 199, count: 2 }]), "€3.98"));
