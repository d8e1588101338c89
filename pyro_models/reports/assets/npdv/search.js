// A query's words, "quoted phrases" and prefixes*. Scripts written without spaces match anywhere.

const UNSPACED = "Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar"
  .split(" ")
  .map((script) => `\\p{Script_Extensions=${script}}`)
  .join("");
const IN_A_WORD = `(?![${UNSPACED}])[\\p{L}\\p{M}\\p{N}]`;
const [STARTS_IN_A_WORD, ENDS_IN_A_WORD] = [`^${IN_A_WORD}`, `${IN_A_WORD}$`].map(
  (at) => new RegExp(at, "u"),
);

/** A pattern for each term of the query. */
function termPatterns(query) {
  return Array.from(query.normalize("NFKC").matchAll(/["“”]([^"“”]+)["“”]?|\S+/g), ([word, phrase]) => {
    const typed = phrase?.trim() || word;
    const term = typed.replace(/(?<=.)\*$/, "");
    const pattern = term.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\s+/g, "[\\s\\-]+");
    const before = STARTS_IN_A_WORD.test(term) ? `(?<!${IN_A_WORD})` : "";
    const after = term === typed && ENDS_IN_A_WORD.test(term) ? `(?!${IN_A_WORD})` : "";
    return { whole: new RegExp(before + pattern + after, "iu"), anywhere: new RegExp(pattern, "iu") };
  });
}

/** Rows whose text, or else whose id, has every term. With no texts, labels count too. */
function rowsMatching(fit, terms) {
  const holds = (text) => terms.every(({ whole, anywhere }) => anywhere.test(text) && whole.test(text));
  fit.searched ??= fit.rows.map((row) => (fit.texts?.[row] ?? fit.labelOf(row)).normalize("NFKC"));
  return rowsWhere(fit, (row) => holds(fit.searched[row]) || holds(fit.ids[row].normalize("NFKC")));
}
