/**
 * @param {string} title
 * @returns {string}
 */
export function slug(title) {
  const plain = title.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();
  return (plain.match(/[a-z0-9]+/g) ?? []).join("-");
}
