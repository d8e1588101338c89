// Names and merges made in the page. As in the file that `npdv edit --edits` reads, clusters of one name are
// merged, so the edits are only {cluster: name}, in the fitted clusters' numbers.

/** The edits as the address holds them. They name the clusters that they were made for. */
function editsText(fit, edits) {
  return Object.keys(edits).length ? JSON.stringify({ ...edits, of: fit.checksum() }) : null;
}

function editsOf(fit, text) {
  try {
    const { of, ...edits } = JSON.parse(text ?? "{}");
    if (of !== fit.checksum()) return {};
    const count = fit.levels[fit.fitted_level].clusters.length;
    const valid = ([k, name]) => numberBelow(k, count) !== undefined && typeof name === "string";
    return Object.fromEntries(Object.entries(edits).filter(valid));
  } catch {
    return {};
  }
}

/** The forms under a cluster's heading. `apply` takes all the edits. */
function editForms(fit, k, apply) {
  if (!fit.isFitted)
    return element("p.hint", {}, "To rename or merge, move the slider back to the fitted clusters.");
  const group = fit.groupOf(k);
  const named = (clusters, name) =>
    apply({ ...fit.edits, ...Object.fromEntries(clusters.map((c) => [c, name])) });
  const form = (field, id, text, submit, ...more) => {
    const onsubmit = (event) => {
      event.preventDefault();
      submit(field.value.trim());
    };
    return element("form.edit", { onsubmit }, field, element("button.button", { id }, text), more);
  };
  const name = element("input", {
    id: "name",
    type: "text",
    ariaLabel: "The cluster's name",
    placeholder: "A name for this cluster",
    value: fit.givenName(k),
  });
  const rename = (typed) => named(group, typed || (group.length > 1 ? `Cluster ${k}` : ""));
  const others = fit.leaders().filter((other) => other !== k);
  const partner = element(
    "select",
    { id: "partner", required: true, ariaLabel: "The cluster to merge with" },
    option("", "Another cluster…"),
    others.map((other) => option(other, `${other} ${fit.nameOf(other)}`)),
  );
  const merge = (chosen) => {
    const other = Number(chosen);
    const kept = fit.givenName(k) || fit.givenName(other) || fit.nameOf(Math.min(k, other));
    const clusters = [...group, ...fit.groupOf(other)];
    // A third cluster may happen to bear that name, and must not be merged with them.
    const taken = fit.clusters.some((_, c) => !clusters.includes(c) && fit.givenName(c) === kept);
    named(clusters, kept && !taken ? kept : `${kept || "Cluster"} ${Math.min(k, other)}`);
  };
  const onclick = () =>
    apply(Object.fromEntries(Object.entries(fit.edits).filter(([c]) => !group.includes(Number(c)))));
  const undo =
    group.some((c) => c in fit.edits) &&
    element("button.button", { id: "undo", type: "button", onclick }, group.length > 1 ? "Separate" : "Undo");
  return [form(name, "rename", "Rename", rename, undo), others.length > 0 && form(partner, "merge", "Merge", merge)];
}

/** Every cluster that an edit touches, with the name that it is to have. */
function downloadEdits(fit) {
  const { clusters } = fit.levels[fit.fitted_level];
  const nameOf = (k) => fit.edits[k] ?? clusters[k].given_name;
  const typed = new Set(Object.values(fit.edits).filter(Boolean));
  const listed = range(clusters.length).filter((k) => k in fit.edits || typed.has(nameOf(k)));
  downloadCsv("edits.csv", [["cluster", "name"], ...listed.map((k) => [k, nameOf(k)])], fit.csv);
}
