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
  const mark = lines.some((line) => /[^\0-\x7f]/.test(line)) ? "\ufeff" : ""; // Excel needs it to read UTF-8.
  download(name, new Blob([mark, ...lines], { type: "text/csv;charset=utf-8" }));
}

function download(name, blob) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
