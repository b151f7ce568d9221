/**
 * @param {number} cents
 * @returns {string}
 */
export const euros = (cents) => `€${(cents / 100).toFixed(2)}`;
