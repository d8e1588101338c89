// The explorer's state and controls. `focus` is a cluster or a set of rows, and `point` lies on top of it.

const TYPING_PAUSE = 200;

class Explorer {
  constructor(fit) {
    Object.assign(this, { fit, focus: null, point: null });
    this.actions = {
      cluster: (k) =>
        this.setFocus(
          this.focus?.cluster === k && this.point === null ? null : { cluster: k, rows: fit.members[k] },
        ),
      rows: (title, rows) => this.setFocus({ title, rows }),
      point: (row) => this.setPoint(row),
      search: (query) => this.search((byId("search").value = query)),
      clear: () => this.setFocus(null),
    };
    this.map = new PointMap(byId("map"), fit, () => {
      this.overlay.follow();
      this.map.thumbnails.draw();
    });
    this.map.thumbnails = new Thumbnails(byId("thumbnails"), this.map, fit);
    this.overlay = new Overlay(this.map, fit, this.actions);
    this.panel = new Panel(byId("panel"), fit, this.actions);
    wireGestures(byId("stage"), this.map, {
      hover: (row) => this.overlay.tip(row, row !== null && tipFor(fit, row)),
      click: this.actions.point,
      isLasso: () => byId("lasso").ariaPressed === "true",
      lasso: (rows) => {
        this.setLasso(false);
        this.actions.rows("Selected region", rows);
      },
    });
    this.wireControls();
    this.showLevel();
  }

  wireControls() {
    const { fit, map } = this;
    const toggled = (button) => button.ariaPressed !== "true";
    let typing;
    byId("search").placeholder = fit.texts
      ? "Search the texts"
      : `Search ids${fit.labels ? " and labels" : ""}`;
    byId("search").oninput = ({ target }) => {
      clearTimeout(typing);
      typing = setTimeout(() => this.search(target.value), TYPING_PAUSE);
    };
    byId("colour").append(...colourings(fit).map(([value, title]) => element("option", { value }, title)));
    byId("colour").onchange = () => this.redraw();
    byId("plane").hidden = fit.embedding.shape[1] < 3;
    byId("plane").onchange = ({ target }) => {
      map.setPlane(target.value.split(",").map(Number));
      this.redraw();
    };
    byId("lasso").onclick = ({ target }) => this.setLasso(toggled(target));
    byId("show-names").onclick = ({ target }) => {
      target.ariaPressed = toggled(target);
      byId("names").style.visibility = target.ariaPressed === "true" ? "" : "hidden";
    };
    byId("show-pictures").hidden = byId("thumbnails").hidden = !hasThumbnails(fit);
    byId("show-pictures").onclick = ({ target }) => {
      target.ariaPressed = toggled(target);
      byId("thumbnails").hidden = target.ariaPressed !== "true";
      this.redraw();
    };
    byId("reset").onclick = () => map.show(map.home());
    byId("levels").hidden = fit.levels.length === 1;
    Object.assign(byId("level"), { max: fit.levels.length - 1, value: fit.fitted_level });
    byId("level").oninput = ({ target }) => {
      fit.setLevel(Number(target.value));
      if (this.focus?.cluster !== undefined) this.focus = null;
      this.showLevel();
    };
    document.addEventListener("keydown", ({ key }) => key === "Escape" && this.setFocus(null));
  }

  setLasso(on) {
    byId("lasso").ariaPressed = on;
    byId("stage").style.cursor = on ? "crosshair" : "";
  }

  showLevel() {
    const { fit, actions } = this;
    const fitted = fit.level === fit.levels[fit.fitted_level];
    byId("level-count").textContent = counted(fit.clusters.length, "cluster") + (fitted ? ", as fitted" : "");
    byId("clusters").replaceChildren(
      ...fit.clusters.map(({ cluster, size }) =>
        clusterLine(fit, cluster, actions, element("span.figure", {}, whole(size))),
      ),
    );
    this.overlay.writeNames();
    drawCrossTable(fit, actions);
    this.showPanel();
    this.redraw();
  }

  search(typed) {
    const query = typed.trim();
    this.setFocus(
      query ? { title: `“${query}”`, rows: this.fit.search(query), wanted: query.split(/\s+/) } : null,
    );
  }

  setFocus(focus) {
    Object.assign(this, { focus, point: null });
    if (!focus?.wanted) byId("search").value = "";
    window.scrollTo({ top: 0 });
    this.overlay.mark(null);
    this.showPanel();
    this.redraw();
  }

  setPoint(row) {
    this.point = row;
    this.overlay.mark(row);
    if (row !== null) this.map.reveal(row);
    this.showPanel();
  }

  showPanel() {
    const { focus, panel } = this;
    [...byId("clusters").children].forEach((line, k) => (line.ariaCurrent = k === focus?.cluster));
    if (this.point !== null) panel.point(this.point);
    else if (!focus) panel.overview();
    else if (focus.cluster !== undefined) panel.cluster(focus.cluster);
    else panel.rows(focus.title, focus.rows, focus.wanted);
  }

  redraw() {
    const scheme = colouring(this.fit, byId("colour").value, this.actions);
    byId("legend").replaceChildren(...scheme.legend);
    byId("legend").hidden = !scheme.legend.length;
    byId("names").classList.toggle("neutral", byId("colour").value !== "cluster" || Boolean(this.focus));
    this.map.paint(scheme, this.focus?.rows);
    this.map.thumbnails.paint(scheme, this.focus?.rows);
  }
}

openPage((findings) => {
  const fit = new Fit(findings);
  drawDiagnostics(fit);
  return new Explorer(fit).map.drawing;
});
