import { euros } from "@shop/money";

/**
 * @param {{cents: number, count: number}[]} lines
 * @returns {string}
 */
export const total = (lines) => euros(lines.reduce((sum, line) => sum + line.cents * line.count, 0));
