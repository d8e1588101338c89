// The explorer. Every control changes the view, which address.js keeps, and `render` makes the page match it.
//
// level, colour, plane, draw  what the map shows        q, show, only  the selection: see selection.js
// at                          the map's centre and zoom  point, sort    the panel
// names                       the edits: see edits.js    by             the column in the card of shares

const TYPING_PAUSE = 200;
const PLAY_MILLISECONDS = 900;

class Explorer {
  constructor(fit) {
    Object.assign(this, { fit, view: null, focus: null });
    const select = (show, more) => {
      const byKeyboard = Boolean(document.querySelector("button:focus-visible"));
      this.go({ show, q: null, point: null, ...more });
      window.scrollTo({ top: 0 });
      if (byKeyboard) this.panel.takeFocus();
    };
    this.actions = {
      select,
      cluster: (k) =>
        select(this.focus?.cluster === fit.groupOf(k)[0] && !this.view.point ? null : `cluster:${k}`),
      only: (only) => this.go({ only: only === this.view.only ? null : only, point: null }),
      point: (row) => this.go({ point: row }),
      search: (q) => select(null, { q }),
      sort: (sort) => this.go({ sort }, true),
      by: (by) => this.go({ by }, true),
      edit: (edits) => this.go({ names: editsText(fit, edits) }, true),
      clear: () => this.go({ show: null, q: null, only: null, point: null }),
    };
    this.map = new PointMap(byId("map"), fit, {
      move: () => {
        this.overlay.follow();
        this.map.thumbnails.draw();
      },
      rest: () => this.go({ at: this.map.place() }, true),
    });
    this.map.thumbnails = new Thumbnails(byId("thumbnails"), this.map, fit);
    this.overlay = new Overlay(this.map, fit, this.actions);
    this.panel = new Panel(byId("panel"), fit, this.actions);
    this.cards = [
      new TreeCard(fit, this.actions),
      new SimilarityCard(fit, this.actions),
      new SharesCard(fit, this.actions),
    ];
    this.gestures = wireGestures(byId("stage"), this.map, {
      hover: (row) => this.overlay.tip(row, row !== null && tipFor(fit, row)),
      click: this.actions.point,
      isLasso: () => byId("lasso").ariaPressed === "true",
      lasso: (corners) => {
        this.setLasso(false);
        select(`region:${this.map.axes}:${corners.flat().map((value) => digits(value, 6))}`);
      },
    });
    this.wireTools();
    this.wireSide();
    // Back and Forward move among views, and leave the edits as they are.
    const arrive = (view, visited) => {
      const names = visited ? this.view.names : editsText(fit, editsOf(fit, view.names));
      if (view.names && !names && !visited) warn("The names and merges in this address were made for other clusters, and are left out.");
      this.go({ ...Object.fromEntries(Object.keys(this.view ?? {}).map((key) => [key, null])), ...view, names }, true);
    };
    this.address = new Address(arrive);
    arrive(this.address.read(), false);
  }

  /** A change to null restores the default. */
  go(changes, replace = false) {
    const entries = Object.entries({ ...this.view, ...changes }).filter(([, value]) => (value ?? "") !== "");
    const view = Object.fromEntries(entries.map(([key, value]) => [key, `${value}`]));
    this.address.write(view, replace);
    this.render(view);
  }

  wireTools() {
    const { fit, map } = this;
    const toggled = (button) => button.ariaPressed !== "true";
    const search = byId("search");
    search.placeholder = fit.texts
      ? 'Search words or "a phrase"'
      : `Search ids${fit.labels ? " and labels" : ""}`;
    search.oninput = () => {
      clearTimeout(this.typing);
      const typed = () => this.go({ q: search.value.trim(), show: null, point: null }, Boolean(this.view.q));
      this.typing = setTimeout(typed, TYPING_PAUSE);
    };
    byId("colour").append(...colouringOptions(fit));
    byId("colour").onchange = ({ target }) =>
      this.go({ colour: target.value === "cluster" ? null : target.value, draw: null });
    byId("filter").hidden = !fit.columns.length;
    byId("filter").append(...filterOptions(fit));
    byId("filter").onchange = ({ target }) => this.go({ only: target.value, point: null });
    byId("plane").hidden = fit.embedding.shape[1] < 3;
    byId("plane").onchange = ({ target }) => this.go({ plane: target.value, at: null });
    byId("lasso").onclick = ({ target }) => this.setLasso(toggled(target));
    byId("show-names").onclick = ({ target }) => {
      target.ariaPressed = toggled(target);
      byId("names").style.visibility = target.ariaPressed === "true" ? "" : "hidden";
    };
    byId("show-pictures").hidden = byId("thumbnails").hidden = !hasThumbnails(fit);
    byId("show-pictures").onclick = ({ target }) => {
      target.ariaPressed = toggled(target);
      byId("thumbnails").hidden = target.ariaPressed !== "true";
      this.paint();
    };
    byId("reset").onclick = () => this.go({ at: null });
    byId("save").onclick = () => savePicture(map, this.overlay, this.scheme);
    document.addEventListener("keydown", (event) => event.key === "Escape" && this.escape(event.target));
  }

  wireSide() {
    const { fit } = this;
    byId("levels").hidden = fit.levels.length === 1;
    byId("level").max = fit.levels.length - 1;
    byId("level").oninput = ({ target }) => {
      const show = TIED_TO_A_LEVEL.test(this.view.show) ? null : this.view.show;
      this.go({ level: Number(target.value) === fit.fitted_level ? null : target.value, show });
    };
    byId("draws").hidden = !fit.tree;
    const step = (by) => {
      const [count, now] = [fit.tree.draws.shape[0], this.draw ?? (by > 0 ? -1 : 0)];
      this.go({ draw: (now + by + count) % count, colour: null }, this.draw !== undefined);
    };
    byId("earlier-draw").onclick = () => step(-1);
    byId("later-draw").onclick = () => step(1);
    byId("no-draw").onclick = () => this.go({ draw: null });
    byId("play").onclick = () => {
      if (this.playing) return this.pause();
      step(1);
      this.playing = setInterval(() => byId("map").ariaBusy === "true" || step(1), PLAY_MILLISECONDS);
      byId("play").textContent = "Pause";
    };
    byId("save-edits").onclick = () => downloadEdits(fit);
    for (const list of ["clusters", "legend"]) oneTabStop(byId(list));
  }

  pause() {
    clearInterval(this.playing);
    this.playing = null;
    byId("play").textContent = "Play";
  }

  /** Leaves the lasso if that is on, and otherwise the selection. In the name's field it only undoes typing. */
  escape(target) {
    if (target.id === "name") return void (target.value = this.fit.givenName(this.focus.cluster));
    if (this.gestures.cancel() || byId("lasso").ariaPressed === "true") return this.setLasso(false);
    const wasInPanel = byId("panel").contains(target);
    clearTimeout(this.typing);
    byId("search").value = "";
    this.actions.clear();
    if (wasInPanel) byId("clusters").querySelector('[tabindex="0"]').focus({ preventScroll: true });
  }

  setLasso(on) {
    byId("lasso").ariaPressed = on;
    byId("stage").style.cursor = on ? "crosshair" : "";
  }

  render(view) {
    const { fit, map } = this;
    const before = this.view;
    const changed = (...keys) => !before || keys.some((key) => before[key] !== view[key]);
    this.view = view;
    if (changed("level", "names")) {
      fit.setLevel(numberBelow(view.level, fit.levels.length) ?? fit.fitted_level, editsOf(fit, view.names));
      this.showLevel();
    }
    if (changed("plane")) map.setPlane(planeOf(fit, (byId("plane").value = view.plane ?? "0,1")));
    if (changed("at", "plane") && (view.at ?? null) !== map.place()) map.goTo(view.at);
    const reselected = changed("level", "names", "q", "show", "only");
    if (reselected) this.showSelection();
    if (changed("level", "names", "by", "show")) for (const card of this.cards) card.show(view);
    if (reselected || changed("colour", "draw", "plane")) this.paint();
    const point = numberBelow(view.point, fit.rows.length) ?? null;
    if (changed("point", "plane")) this.overlay.mark(point);
    if (before && changed("point") && point !== null) map.reveal(point);
    if (reselected || changed("sort")) this.panel.select(this.focus, view.sort);
    if (reselected || changed("sort", "point")) this.panel.open(point);
  }

  showLevel() {
    const { fit, actions } = this;
    byId("level").value = fit.levels.indexOf(fit.level);
    byId("level-count").textContent =
      counted(fit.leaders().length, "cluster") + (fit.isFitted && !fit.hasMerges() ? ", as fitted" : "");
    const lines = fit.leaders().map((k) => {
      const group = fit.groupOf(k);
      const size = total(group.map((c) => fit.clusters[c].size));
      const line = clusterLine(fit, k, actions, element("span.figure", {}, whole(size)));
      line.querySelector("b").textContent = group.join("+");
      line.dataset.cluster = k;
      return line;
    });
    byId("clusters").replaceChildren(...lines);
    const edited = Object.keys(fit.edits).length;
    byId("edits").hidden = !edited;
    byId("edit-count").textContent = `${counted(edited, "cluster")} edited`;
    this.overlay.writeNames();
    drawCrossTable(fit, actions);
  }

  showSelection() {
    const { fit, view } = this;
    this.focus = selectionOf(fit, view, (axes) => this.map.sketch(axes));
    if (byId("search").value.trim() !== (view.q ?? "")) byId("search").value = view.q ?? "";
    byId("filter").value = filterOf(fit, view.only) ? view.only : "";
    const lines = [...byId("clusters").children];
    for (const line of lines) line.ariaCurrent = Number(line.dataset.cluster) === this.focus?.cluster;
    setTabStop(
      byId("clusters"),
      lines.find((line) => line.ariaCurrent === "true"),
    );
  }

  paint() {
    const { fit, view, map } = this;
    this.draw = numberBelow(view.draw, fit.tree?.draws.shape[0]);
    const known = [...byId("colour").options].some(({ value }) => value === view.colour);
    const name = (byId("colour").value = known ? view.colour : "cluster");
    const scheme = (this.scheme =
      this.draw === undefined ? colouring(fit, name, this.actions) : byDraw(fit, this.draw));
    if (this.draw === undefined) this.pause();
    byId("no-draw").hidden = this.draw === undefined;
    byId("draw-number").textContent =
      this.draw === undefined ? "Posterior draws" : `Draw ${this.draw + 1} of ${fit.tree.draws.shape[0]}`;
    const active = [...byId("legend").children].indexOf(document.activeElement);
    byId("legend").replaceChildren(...scheme.legend);
    byId("legend").hidden = !scheme.legend.length;
    setTabStop(byId("legend"), byId("legend").children[active]);
    byId("legend").children[active]?.focus();
    document.body.classList.toggle("other-colours", name !== "cluster");
    byId("names").classList.toggle(
      "neutral",
      name !== "cluster" || this.draw !== undefined || Boolean(this.focus),
    );
    map.paint(scheme, this.focus?.rows);
    map.thumbnails.paint(scheme, this.focus?.rows);
  }
}

openPage((findings) => {
  const fit = new Fit(findings);
  drawDiagnostics(fit);
  return new Explorer(fit).map.drawing;
});
