// CSV downloads in which text stays text. The two patterns are those of spreadsheets.py.

function downloadCsv(name, rows, patterns) {
  const formula = new RegExp(`^(?:${patterns.formula})`);
  const number = new RegExp(`^(?:${patterns.number})$`);
  const cell = (value) => {
    if (typeof value === "number") return Number.isFinite(value) ? digits(value, 7) : "";
    const text = formula.test(value) && !number.test(value) ? `'${value}` : value;
    return `"${text.replaceAll('"', '""')}"`;
  };
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(lines, { type: "text/csv;charset=utf-8" }));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
