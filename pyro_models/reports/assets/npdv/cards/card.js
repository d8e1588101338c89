// A card that is drawn only while it is in view, so that the map does not wait for it.

class Card {
  constructor(id, fit, actions, present) {
    Object.assign(this, { node: byId(id), fit, actions });
    const card = this.node.closest(".card");
    card.hidden = !present;
    oneTabStop(this.node);
    new IntersectionObserver((entries) => {
      this.visible = entries.at(-1).isIntersecting;
      this.show(this.waiting);
    }).observe(card);
  }

  /** A subclass writes `content(view)`. */
  show(view) {
    this.waiting = view;
    if (!view || !this.visible) return;
    this.waiting = null;
    const { scrollTop } = this.node;
    this.node.replaceChildren(...[this.content(view)].flat());
    this.node.scrollTop = scrollTop;
    setTabStop(this.node);
  }
}
