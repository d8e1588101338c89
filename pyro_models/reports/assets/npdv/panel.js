// The panel beside the map: an overview, a point, a cluster, or any set of rows.

const FEW = 5;
const PAGE = 30;
const SORTS = { "": "In order", sure: "Most certain first", unsure: "Least certain first" };
const heading = (title) => element("h2", { tabIndex: -1 }, title);

class Panel {
  constructor(node, fit, actions) {
    Object.assign(this, { node, fit, actions });
  }

  /** Build the view of a selection. It is kept while a point is open, so that Back finds it as it was left. */
  select(focus, sort) {
    this.sort = sort in SORTS ? sort : "";
    const merged = focus?.cluster !== undefined && this.fit.groupOf(focus.cluster).length > 1;
    const kind = !focus ? "overview" : focus.cluster === undefined || merged || focus.filtered ? "rows" : "cluster";
    const same = this.list?.title === focus?.title;
    const active = this.node.contains(document.activeElement) && document.activeElement.id;
    const scroll = same && this.list ? this.node.scrollTop : 0;
    this.list = { kind, title: focus?.title, node: this[kind](focus), scroll, active };
  }

  /** Show a point, or with null the selection. */
  open(row) {
    const { node, list } = this;
    const hadFocus = node.contains(document.activeElement);
    if (list.node.isConnected) Object.assign(list, { scroll: node.scrollTop, left: document.activeElement });
    node.dataset.view = row === null ? list.kind : "point";
    node.replaceChildren(row === null ? list.node : this.point(row));
    node.scrollTop = row === null ? list.scroll : 0;
    if (!hadFocus) return;
    const before =
      row === null && (list.node.contains(list.left ?? null) ? list.left : list.active && byId(list.active));
    if (before) before.focus({ preventScroll: true });
    else this.takeFocus();
  }

  takeFocus() {
    this.node.querySelector("h2").focus({ preventScroll: true });
  }

  view(head, ...body) {
    return element("div", {}, element("div.head", {}, head), ...body);
  }

  button(id, text, onclick) {
    return element("button.button", { id, onclick }, text);
  }

  /** The heading of some rows, with their download. */
  head(title, rows, file) {
    const save = () => downloadCsv(`page-${file}.csv`, this.fit.table(rows), this.fit.csv);
    return [
      heading(title),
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
    return this.view(
      this.head("All points", fit.rows, "all").slice(0, 2),
      element(
        "p.hint",
        {},
        "Click a point or a cluster, search, or lasso a region. Drag to pan; scroll or pinch to zoom.",
      ),
      section("Certainty", [
        element(
          "button.line",
          { id: "unsure", onclick: () => this.actions.select("unsure") },
          words("Points less than 90% sure of their cluster"),
          element("b", {}, whole(fit.unsure().length)),
        ),
        element(
          "p.hint",
          {},
          "A probability is low near a boundary, and in a group that the posterior often joins to another. It says little about a cluster that mixes two kinds.",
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
    const missing = fit.features ? missingOf(fit, row) : [];
    return this.view(
      [heading(`Point ${fit.ids[row]}`), this.button("back", "Back", () => actions.point(null))],
      fit.texts && element("p.text.full", {}, fit.texts[row]),
      fit.pixels && picture(fit, [row], "large"),
      fit.empty[row] > 0 &&
        element("p.hint", {}, "This row has no usable word or cell, so it is no evidence for any cluster."),
      listing([
        ["Label", fit.labelOf(row)],
        ...fit.others.map(({ name, cells }) => [name, cells[row] || "missing"]),
        ...missing.slice(0, PAGE).map((name) => [name, "missing"]),
        ["Further missing cells", missing.length > PAGE && whole(missing.length - PAGE)],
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

  cluster({ cluster: k, rows }) {
    const { fit, actions } = this;
    const cluster = fit.clusters[k];
    const rivals = cluster.confused_with.map(({ cluster: other, probability }) => [other, probability]);
    const none = element("p.hint", {}, "No other cluster.");
    const features = fit.features && featuresOf(fit, rows);
    return this.view(
      [clusterDot(fit, k), ...this.head(`Cluster ${k}`, rows, `cluster-${k}`)],
      editForms(fit, k, actions.edit),
      clusterPicture(fit, k, "large"),
      fit.terms && keywordChips(cluster.keywords, actions),
      listing([
        ["Size", counted(cluster.size, "point")],
        ["Empty rows among them", cluster.empty > 0 && whole(cluster.empty)],
        ["Weight", percent(cluster.weight)],
        ["95% credible interval", `${percent(cluster.weight_low)} to ${percent(cluster.weight_high)}`],
        ["Members' mean probability", percent(cluster.mean_probability)],
        ["Chance that it stands as it is", fit.tree && percent(cluster.stands)],
      ]),
      section("Confused with", rivals.length ? clusterShares(fit, rivals, actions) : none),
      features && section("Distinguishing features", featureLines(features.slice(0, 8))),
      section("Typical members", this.members(cluster.typical, this.chanceNote())),
      fit.clusters.length > 1 &&
        section("Borderline members", this.members(cluster.borderline, this.chanceNote())),
      this.labelShares(rows),
      section("All members", this.paged(rows, this.chanceNote())),
    );
  }

  rows({ title, rows, wanted, cluster, pair, node }) {
    const { fit, actions } = this;
    const head = this.head(title, rows, cluster === undefined ? "selection" : `cluster-${cluster}`);
    const count = element("p.aside", { id: "count" }, counted(rows.length, "point"));
    if (!rows.length) return this.view(head, count);
    const members = rows.filter((row) => fit.isMember(row));
    const shares = tally(members, (row) => fit.clusterOf(row)).map(([k, size]) => [k, size / rows.length]);
    const split = fit.tree?.splits[node];
    return this.view(
      head,
      cluster !== undefined && editForms(fit, cluster, actions.edit),
      count,
      listing([
        ["Chance that a point of each share a cluster", pair && fit.tree && percent(fit.similarity(...pair))],
        ["Chance that its two sides are different clusters", Number.isFinite(split) && percent(split)],
      ]),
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

  paged(listed, options) {
    const { fit, sort } = this;
    const surer = (a, b) =>
      fit.probabilityOf(b) - fit.probabilityOf(a) || fit.level.entropy[a] - fit.level.entropy[b];
    const rows = sort ? [...listed].sort((a, b) => (sort === "sure" ? surer(a, b) : surer(b, a))) : listed;
    const order = element(
      "select",
      { id: "sort", ariaLabel: "The order of the members" },
      Object.entries(SORTS).map((entry) => option(...entry)),
    );
    Object.assign(order, { value: sort, onchange: () => this.actions.sort(order.value) });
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
    return [order, pages, element("p.more", {}, more), note && element("p.hint", {}, note)];
  }
}
