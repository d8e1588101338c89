// The panel beside the map: an overview, a point, a cluster, or any set of rows.

const FEW = 5;
const PAGE = 30;

class Panel {
  constructor(node, fit, actions) {
    Object.assign(this, { node, fit, actions });
  }

  show(view, head, ...body) {
    const parts = element("div", {}, element("div.head", {}, head), ...body);
    this.node.dataset.view = view;
    this.node.replaceChildren(parts);
    this.node.scrollTop = 0;
  }

  button(id, text, onclick) {
    return element("button.button", { id, onclick }, text);
  }

  /** The heading of some rows, with their download. */
  head(title, rows, file) {
    const save = () => downloadCsv(`${file}.csv`, this.fit.table(rows), this.fit.csv);
    return [
      element("h2", {}, title),
      rows.length > 0 && this.button("download", "Download CSV", save),
      this.button("clear", "Clear", () => this.actions.clear()),
    ];
  }

  members(rows, options) {
    return memberList(this.fit, rows, this.actions, options);
  }

  overview() {
    const { fit } = this;
    const count = fit.pixels ? 12 : 4;
    const unsure = rowsWhere(
      fit,
      (row) => fit.level.probabilities[row * fit.level.probabilities.shape[1]] < 0.9,
    );
    const listUnsure = () =>
      this.actions.rows(
        "Below 90%",
        unsure.sort((a, b) => fit.level.entropy[b] - fit.level.entropy[a]),
      );
    this.show(
      "overview",
      this.head("All points", fit.rows, "points").slice(0, 2),
      element(
        "p.hint",
        {},
        "Click a point or a cluster, search, or lasso a region. Drag to pan and scroll to zoom.",
      ),
      section("Certainty", [
        element(
          "button.line",
          { id: "unsure", onclick: listUnsure },
          words("Points less than 90% sure of their cluster"),
          element("b", {}, whole(unsure.length)),
        ),
        element(
          "p.hint",
          {},
          "Probabilities take these clusters as given. They mark points near a boundary, and say little about a cluster that mixes two kinds.",
        ),
      ]),
      fit.clusters.length > 1 &&
        section("Least certain", this.members(fit.highest(fit.level.entropy, count), this.chanceNote())),
      section(
        "Most unusual",
        this.members(fit.highest(fit.outlier, count), { note: (row) => `+${digits(fit.outlier[row], 3)}` }),
      ),
    );
  }

  /** Under a picture there is room for one figure. */
  chanceNote() {
    return this.fit.pixels ? { note: (row) => `${Math.floor(100 * this.fit.chances(row)[0][1])}%` } : {};
  }

  point(row) {
    const { fit, actions } = this;
    const outlier = fit.outlier[row];
    const above = () => rowsWhere(fit, (other) => fit.outlier[other] >= outlier).length;
    this.show(
      "point",
      [element("h2", {}, `Point ${fit.ids[row]}`), this.button("back", "Back", () => actions.point(null))],
      fit.texts && element("p.text.full", {}, fit.texts[row]),
      fit.pixels && picture(fit, [row], "large"),
      fit.empty[row] > 0 &&
        element("p.hint", {}, "This row has no usable word or cell, so it is no evidence for any cluster."),
      listing([
        ["Label", fit.labelOf(row)],
        ...fit.others.map(({ name, cells }) => [name, cells[row]]),
        ["Assignment entropy", entropyOf(fit, row)],
        ["Outlier score", Number.isFinite(outlier) && `${digits(outlier)} nats, rank ${whole(above())}`],
        ["Map uncertainty", fit.spread && `± ${digits(fit.spread[row], 2)}`],
      ]),
      section("Likeliest clusters", likeliest(fit, row, actions)),
      section("Nearest neighbours", this.members(rowOf(fit.neighbours, row))),
      fit.features && section("Most unusual features", featureLines(featuresOf(fit, [row]))),
      this.columnsNote(),
    );
  }

  cluster(k) {
    const { fit, actions } = this;
    const [cluster, rows] = [fit.clusters[k], fit.members[k]];
    const rivals = cluster.confused_with.map(({ cluster: other, probability }) => [other, probability]);
    const none = element("p.hint", {}, "No other cluster.");
    this.show(
      "cluster",
      [dot(fit.colours[k]), ...this.head(`Cluster ${k}`, rows, `cluster-${k}`)],
      clusterPicture(fit, k, "large"),
      fit.terms && keywordChips(cluster.keywords, actions),
      listing([
        ["Size", counted(cluster.size, "point")],
        ["Empty rows among them", cluster.empty > 0 && whole(cluster.empty)],
        ["Weight", percent(cluster.weight)],
        ["95% credible interval", `${percent(cluster.weight_low)} to ${percent(cluster.weight_high)}`],
        ["Members' mean probability", percent(cluster.mean_probability)],
      ]),
      section("Confused with", rivals.length ? clusterShares(fit, rivals, actions) : none),
      section("Distinguishing features", featureLines(cluster.features.slice(0, 8))),
      section("Typical members", this.members(cluster.typical, this.chanceNote())),
      fit.clusters.length > 1 &&
        section("Borderline members", this.members(cluster.borderline, this.chanceNote())),
      this.labelShares(rows),
      section("All members", this.paged(rows)),
    );
  }

  rows(title, rows, wanted) {
    const { fit, actions } = this;
    const head = this.head(title, rows, "selection");
    const count = element("p.aside", { id: "count" }, counted(rows.length, "point"));
    if (!rows.length) return this.show("rows", head, count);
    const members = rows.filter((row) => fit.isMember(row));
    const shares = tally(members, (row) => fit.clusterOf(row)).map(([k, size]) => [k, size / rows.length]);
    this.show(
      "rows",
      head,
      count,
      fit.pixels && !hasThumbnails(fit) && picture(fit, rows, "large"),
      fit.terms && section("Keywords", keywordChips(keywordsOf(fit, rows), actions)),
      fit.features && section("Distinguishing features", featureLines(featuresOf(fit, rows))),
      this.columnsNote(),
      section("Clusters", clusterShares(fit, shares.slice(0, FEW), actions)),
      this.labelShares(rows),
      section("Members", this.paged(rows, { wanted })),
    );
  }

  labelShares(rows) {
    const line = ([label, count]) =>
      element(
        "div.line",
        {},
        words(label || "no label"),
        meter(count / rows.length),
        figure(percent(count / rows.length)),
      );
    return (
      this.fit.labels &&
      section(
        "Labels",
        tally(rows, (row) => this.fit.labelOf(row))
          .slice(0, 3)
          .map(line),
      )
    );
  }

  columnsNote() {
    const { names, of } = this.fit.features ?? {};
    const note = () =>
      `Among the ${whole(names.length)} of ${whole(of)} columns that best tell the clusters apart.`;
    return names?.length < of && element("p.hint", {}, note());
  }

  paged(rows, options) {
    const pages = element("div.pages");
    const more = this.button("more", "Show more", () => {
      const shown = PAGE * pages.children.length;
      pages.append(this.members(rows.slice(shown, shown + PAGE), options));
      more.hidden = shown + PAGE >= rows.length;
    });
    more.onclick();
    const cut = this.fit.texts_cut_at;
    const note =
      cut && `Texts end after ${whole(cut)} characters here and in downloads. points.csv has them whole.`;
    return [pages, element("p.more", {}, more), note && element("p.hint", {}, note)];
  }
}
